//! Accepts connections, keeps slow and idle ones from crowding out real ones, and drains.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::runtime::timer;

/// Below the usual limit of 1,024 open files. At this many, a new connection replaces the least useful.
const MOST_CONNECTIONS: usize = 512;
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it closes first and loses no request.
const IDLE: Duration = Duration::from_secs(120);
const LONGEST_DRAIN: Duration = Duration::from_secs(15);
const LARGEST_HEAD: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Shutdown {
    /// From now on each answer closes its connection, which moves callers to other replicas.
    pub draining: CancellationToken,
    /// From now on nothing new is accepted.
    pub closing: CancellationToken,
}

#[derive(Clone)]
pub struct Listener {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    pub shutdown: Shutdown,
}

/// When a connection last finished a request, in milliseconds since the listener began. Zero for never.
type LastUsed = Arc<AtomicU64>;

impl Listener {
    /// Hands connections to `threads` in turn. Returns once it is closing and the requests under way are answered.
    pub async fn serve(self, socket: TcpListener, threads: Vec<Handle>) {
        let mut turn = 0;
        let started = Instant::now();
        let mut tasks = JoinSet::new();
        let mut open: HashMap<Id, (AbortHandle, LastUsed, Instant)> = HashMap::new();
        loop {
            tokio::select! {
                () = self.shutdown.closing.cancelled() => break,
                Some(ended) = tasks.join_next_with_id() => drop(open.remove(&ended.map_or_else(|error: tokio::task::JoinError| error.id(), |(id, ())| id))),
                accepted = socket.accept() => {
                    if open.len() >= MOST_CONNECTIONS || accepted.is_err() {
                        let least_useful = open.iter().min_by_key(|(_, (_, used, opened))| (used.load(Relaxed), *opened)).map(|(id, _)| *id);
                        least_useful.and_then(|id| open.remove(&id)).inspect(|(task, ..)| task.abort());
                    }
                    match accepted.and_then(|(stream, _)| stream.into_std()) {
                        Ok(stream) => {
                            let used = LastUsed::default();
                            turn = (turn + 1) % threads.len();
                            let task = tasks.spawn_on(self.clone().connection(stream, used.clone(), started), &threads[turn]);
                            open.insert(task.id(), (task, used, Instant::now()));
                        }
                        Err(error) => {
                            tracing::warn!(%error, "cannot accept a connection");
                            tokio::time::sleep(Duration::from_millis(20)).await;
                        }
                    }
                }
            }
        }
        drop(socket);
        let _ = tokio::time::timeout(LONGEST_DRAIN, async { while tasks.join_next().await.is_some() {} }).await;
    }

    async fn connection(self, stream: std::net::TcpStream, used: LastUsed, started: Instant) {
        // From here on it is this thread that waits for the socket.
        let Ok(stream) = TcpStream::from_std(stream) else { return };
        let _ = stream.set_nodelay(true);
        match &self.tls {
            None => self.speak(stream, used, started).await,
            Some(tls) => match tokio::time::timeout(timer(FIRST_REQUEST), tls.accept(stream)).await {
                Ok(Ok(stream)) => self.speak(stream, used, started).await,
                Ok(Err(error)) => tracing::debug!(%error, "TLS handshake failed"),
                Err(_) => {}
            },
        }
    }

    async fn speak(&self, stream: impl AsyncRead + AsyncWrite + Unpin, used: LastUsed, started: Instant) {
        let router = TowerToHyperService::new(self.router.clone());
        let asked = std::sync::atomic::AtomicBool::new(false);
        let service = service_fn(|request: http::Request<hyper::body::Incoming>| {
            asked.store(true, Relaxed);
            let answering = router.call(request);
            let used = &used;
            async move {
                let Ok(mut response) = answering.await;
                used.store(started.elapsed().as_millis() as u64 + 1, Relaxed);
                if self.shutdown.draining.is_cancelled() {
                    response.headers_mut().insert(http::header::CONNECTION, http::HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(LARGEST_HEAD).auto_date_header(false);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        let silent = async {
            tokio::time::sleep(timer(FIRST_REQUEST)).await;
            if asked.load(Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        // A token of its own, so that connections do not contend for the shared one's lock.
        let closing = self.shutdown.closing.child_token();
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            () = silent => return,
            () = closing.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }
}
