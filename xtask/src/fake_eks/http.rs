//! As much HTTP as the AWS SDK needs, with the connection in our hands so that a reply can be lost.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

pub struct Request {
    pub method: String,
    /// Decoded one by one, since an ARN holds slashes.
    pub path: Vec<String>,
    /// From the query, and from a body that is a form.
    pub parameters: HashMap<String, String>,
    pub authorization: String,
    /// Null unless the body is JSON.
    pub body: Value,
}

pub fn read(stream: &mut TcpStream) -> Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(reader.read_line(&mut head)? > 0, "the connection was closed");
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(head.as_bytes())?;
    let header = |name: &str| {
        let found = parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        found.map(|header| String::from_utf8_lossy(header.value).into_owned())
    };
    let mut body = vec![0; header("content-length").map_or(Ok(0), |length| length.parse())?];
    reader.read_exact(&mut body)?;

    let target = parsed.path.context("no path")?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let form = if path == "/" { &body } else { query.as_bytes() };
    Ok(Request {
        method: parsed.method.unwrap_or_default().to_owned(),
        path: path.split('/').skip(1).map(|step| percent_decode_str(step).decode_utf8_lossy().into_owned()).collect(),
        parameters: form_urlencoded::parse(form).into_owned().collect(),
        authorization: header("authorization").unwrap_or_default(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

pub struct Reply {
    status: u16,
    error_type: &'static str,
    body: String,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, error_type: "", body: body.to_string() }
    }

    pub fn error(status: u16, error_type: &'static str, message: &str) -> Self {
        Self { error_type, ..Self::new(status, json!({"message": message})) }
    }

    pub fn send(&self, stream: &mut TcpStream) -> Result<()> {
        let mut head =
            format!("HTTP/1.1 {} \r\nconnection: close\r\ncontent-length: {}\r\n", self.status, self.body.len());
        if !self.error_type.is_empty() {
            head += &format!("x-amzn-errortype: {}\r\n", self.error_type);
        }
        Ok(stream.write_all(format!("{head}\r\n{}", self.body).as_bytes())?)
    }
}
