//! A stand-in for EKS's access entries and IAM's GetRole, GetUser and ListRoles, on loopback. It is written from AWS's documentation and
//! botocore's model, so it tests mergegate against our reading of EKS and not against EKS.

mod api;
mod http;
mod logins;
mod rules;
mod state;

use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::Result;

use crate::control_plane::ControlPlane;
use api::Operation;
use http::Reply;
pub use logins::Logins;
pub use state::{ACCOUNT, ADMIN_POLICY, CLUSTER, Entry, Fault, Received, State};

pub struct FakeEks {
    port: u16,
    state: Arc<Mutex<State>>,
}

impl FakeEks {
    /// With no entries, in the mode `API_AND_CONFIG_MAP`, and with the CA of `plane`. It serves until the process ends.
    pub fn start(plane: &ControlPlane) -> Result<Self> {
        let state = State::new(std::fs::read_to_string(plane.certificate())?);
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let fake = Self { port: listener.local_addr()?.port(), state: Arc::new(Mutex::new(state)) };
        let state = fake.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(stream, &state));
            }
        });
        Ok(fake)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Points every AWS endpoint of a mergegate process at the fake, and names the cluster.
    pub fn configure(&self, command: &mut Command) {
        command.envs(self.environment());
    }

    pub fn environment(&self) -> [(&'static str, String); 5] {
        [
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", self.port)),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ACCESS_KEY_ID", "test".into()),
            ("AWS_SECRET_ACCESS_KEY", "test".into()),
            ("MERGEGATE_EKS_CLUSTER", CLUSTER.into()),
        ]
    }
}

/// One request for each connection. Leaving without a reply closes it.
fn serve(mut stream: TcpStream, state: &Mutex<State>) -> Result<()> {
    let request = http::read(&mut stream)?;
    let operation = Operation::of(&request);
    let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
    state.calls.push(Received {
        at: Instant::now(),
        operation: operation.name,
        principal: operation.principal.clone(),
    });
    let reply = match state.take_fault(operation.name) {
        Some(Fault::Throttle) => Reply::error(429, "TooManyRequestsException", "Too Many Requests"),
        Some(Fault::ServerError) => Reply::error(500, "ServerException", "internal error"),
        Some(Fault::Forbid) => Reply::error(403, "AccessDeniedException", "not authorized to perform this action"),
        Some(Fault::LoseReply) => {
            operation.answer(&request, &mut state);
            return Ok(());
        }
        Some(Fault::Hang) => {
            drop(state);
            return Ok(std::io::copy(&mut stream, &mut std::io::sink()).map(drop)?);
        }
        None => operation.answer(&request, &mut state),
    };
    drop(state);
    reply.send(&mut stream)
}
