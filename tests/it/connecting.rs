//! How the commands reach a cluster: through a proxy, and when it is busy.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::harness::*;

/// Serves each connection on a thread, with its number and its request's first line. Gives the port and the count.
fn serve(answer: impl Fn(usize, &str, TcpStream) + Copy + Send + 'static) -> (u16, Arc<AtomicUsize>) {
    let listener = TcpListener::bind(("127.0.0.1", 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let count = Arc::new(AtomicUsize::new(0));
    let counting = count.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let number = counting.fetch_add(1, SeqCst);
            std::thread::spawn(move || {
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                answer(number, &head[0], stream);
            });
        }
    });
    (port, count)
}

#[test]
fn a_proxy_is_used_as_kubectl_uses_it() {
    let cluster = Cluster::with_crds();
    cluster.api.create(&aws_auth(NODE)).unwrap();
    let api_server = cluster.plane.port;
    let (port, tunnels) = serve(move |_, request, mut client| {
        assert!(request.starts_with(&format!("CONNECT 127.0.0.1:{api_server} ")));
        let mut upstream = TcpStream::connect(("127.0.0.1", api_server)).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let (mut from, mut to) = (upstream.try_clone().unwrap(), client.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        let _ = std::io::copy(&mut client, &mut upstream);
    });
    let kubeconfig = cluster.plane.kubeconfig();
    let explain = |variables: &[(&str, &str)]| {
        let mut command = mergegate_command(&["explain"]);
        command.env("KUBECONFIG", &kubeconfig).envs(variables.iter().copied());
        assert_holds(&Ran::of(command, "").ok().out, &["role/node"]);
    };
    let proxy = format!("http://127.0.0.1:{port}");
    explain(&[("HTTPS_PROXY", &proxy)]);
    assert_eq!(tunnels.load(SeqCst), 0, "the environment's proxy is not for a cluster on this machine");
    cluster.kubectl(&format!("config set-cluster local --proxy-url={proxy}"), "").ok();
    explain(&[]);
    assert!(tunnels.load(SeqCst) > 0);
}

#[test]
fn a_command_asks_a_busy_api_server_again() {
    let (port, _) = serve(|number, _, mut client| {
        let (status, body) = if number < 2 {
            ("429 Too Many Requests\r\nretry-after: 1", json!({"kind": "Status", "code": 429}))
        } else {
            ("200 OK", json!({"metadata": {"resourceVersion": "1"}, "items": []}))
        };
        let body = body.to_string();
        write!(client, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
            .unwrap();
    });
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = json!({
        "clusters": [{"name": "c", "cluster": {"server": format!("http://127.0.0.1:{port}")}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    });
    std::fs::write(folder.path().join("config"), kubeconfig.to_string()).unwrap();
    mergegate(&["check", "--cluster", "--kubeconfig", folder.path().join("config").to_str().unwrap()], "").ok();
}
