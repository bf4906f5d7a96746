//! Stands in for the Service: passes each connection to the next replica that takes it.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub fn start(port: u16) -> Arc<Mutex<Vec<u16>>> {
    let (listener, backends) = (TcpListener::bind(("127.0.0.1", port)).unwrap(), Arc::new(Mutex::new(Vec::new())));
    let ports = backends.clone();
    std::thread::spawn(move || {
        for (turn, caller) in listener.incoming().flatten().enumerate() {
            let ports: Vec<u16> = ports.lock().unwrap().clone();
            let Some(replica) = (0..ports.len())
                .find_map(|step| TcpStream::connect(("127.0.0.1", ports[(turn + step) % ports.len()])).ok())
            else {
                continue;
            };
            for (mut from, mut to) in [(caller.try_clone().unwrap(), replica.try_clone().unwrap()), (replica, caller)] {
                to.set_nodelay(true).unwrap();
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut from, &mut to);
                    let _ = to.shutdown(Shutdown::Both);
                });
            }
        }
    });
    backends
}
