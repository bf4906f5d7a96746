//! Stands between the server and the API server, and breaks connections as a network does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use crate::harness::*;

#[derive(Clone, Default)]
pub struct Proxy {
    /// The server's end of each connection, and the API server's.
    connections: Arc<Mutex<Vec<[TcpStream; 2]>>>,
    /// The connections before this one carry nothing any more, and are never closed.
    first_alive: Arc<AtomicUsize>,
}

impl Proxy {
    /// Installs mergegate, and starts it behind a proxy.
    pub fn start() -> (Cluster, Self) {
        let mut cluster = Cluster::installed("deploy");
        let listener = TcpListener::bind(("127.0.0.1", 0)).unwrap();
        let (port, upstream) = (listener.local_addr().unwrap().port(), cluster.plane.port);
        let proxy = Self::default();
        let accepting = proxy.clone();
        std::thread::spawn(move || {
            for server in listener.incoming().flatten() {
                if let Ok(api_server) = TcpStream::connect(("127.0.0.1", upstream)) {
                    accepting.connect(server, api_server);
                }
            }
        });
        let kubeconfig = cluster.plane.folder().join("mergegate.kubeconfig");
        cluster.start_with(|command| {
            with_short_timers(command);
            let direct = std::fs::read_to_string(&kubeconfig).unwrap();
            std::fs::write(&kubeconfig, direct.replace(&format!(":{upstream}"), &format!(":{port}"))).unwrap();
        });
        (cluster, proxy)
    }

    fn connect(&self, server: TcpStream, api_server: TcpStream) {
        let copy = |stream: &TcpStream| stream.try_clone().unwrap();
        let mut connections = self.connections.lock().unwrap();
        for (mut from, mut to) in [(copy(&server), copy(&api_server)), (copy(&api_server), copy(&server))] {
            let (number, first_alive) = (connections.len(), self.first_alive.clone());
            to.set_nodelay(true).unwrap();
            std::thread::spawn(move || {
                let is_alive = || number >= first_alive.load(SeqCst);
                let mut buffer = [0; 16 << 10];
                while let Ok(length @ 1..) = from.read(&mut buffer) {
                    if is_alive() && to.write_all(&buffer[..length]).is_err() {
                        break;
                    }
                }
                if is_alive() {
                    let _ = to.shutdown(Shutdown::Both);
                }
            });
        }
        connections.push([server, api_server]);
    }

    /// Neither end of the present connections hears from the other again.
    pub fn silence(&self) {
        self.first_alive.store(self.connections.lock().unwrap().len(), SeqCst);
    }

    /// Hangs up on the server, and lets the API server finish what it is doing.
    pub fn lose_replies(&self) {
        self.silence();
        self.connections.lock().unwrap().iter().for_each(|[server, _]| _ = server.shutdown(Shutdown::Both));
    }
}
