//! The most that this TLS and HTTP stack can do: a route that only reads the body, and one that admits
//! whatever the API server sends.

use std::path::Path;
use std::sync::Arc;

use axum::routing::post;
use bytes::Bytes;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
}

async fn admit(body: Bytes) -> impl axum::response::IntoResponse {
    let Review { request } = serde_json::from_slice(&body).unwrap();
    let response = json!({"uid": request.uid, "allowed": true});
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    ([(http::header::CONTENT_TYPE, "application/json")], review.to_string())
}

#[tokio::main]
pub async fn serve(port: u16, folder: &Path) {
    let (certificate, key) = (
        CertificateDer::from_pem_file(folder.join("tls.crt")).unwrap(),
        PrivateKeyDer::from_pem_file(folder.join("tls.key")).unwrap(),
    );
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(
        builder.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap(),
    ));
    let router = axum::Router::new().route("/", post(async |_: Bytes| "{}")).route("/admit", post(admit));
    let socket = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    while let Ok((stream, _)) = socket.accept().await {
        stream.set_nodelay(true).unwrap();
        let (accepting, service) = (tls.accept(stream), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(accepting.await.ok()?), service)
                .await
                .ok()
        });
    }
}
