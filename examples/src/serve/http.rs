//! `POST /classify`, with a PNG or JPEG as the body, answers with the likeliest classes as JSON.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{net, thread};

use anyhow::Result;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::{runtime, task, time};

use super::Queue;
use super::decode::{Refusal, decode};

const CLASSES_IN_ANSWER: usize = 5;

/// What one request may take.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The size of its body.
    pub body_bytes: usize,
    /// The size of its picture, once decoded.
    pub pixels: u32,
    /// The time to send its head, and again its body.
    pub timeout: Duration,
}

/// All that answering a request needs.
#[derive(Debug)]
pub struct Server {
    /// The way to the model.
    pub queue: Queue,
    /// What one request may take.
    pub limits: Limits,
    /// The names of the classes, if they are known.
    pub labels: Vec<String>,
}

impl Server {
    /// Serves for ever. This thread has all the connections, and one for each core decodes.
    pub fn run(self, listener: net::TcpListener) -> Result<Infallible> {
        let cores = thread::available_parallelism()?.get();
        let mut builder = runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().max_blocking_threads(cores).build()?;
        listener.set_nonblocking(true)?;
        runtime.block_on(async {
            let (listener, server) = (TcpListener::from_std(listener)?, Arc::new(self));
            loop {
                match listener.accept().await {
                    Ok((socket, _)) => drop(task::spawn(Arc::clone(&server).converse(socket))),
                    // The process has run out of sockets, until some time out.
                    Err(_) => time::sleep(Duration::from_millis(100)).await,
                }
            }
        })
    }

    async fn converse(self: Arc<Self>, socket: tokio::net::TcpStream) {
        let service =
            service_fn(|request| async { anyhow::Ok(respond(self.answer(request).await)) });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(self.limits.timeout);
        // A connection that breaks concerns only its client.
        let _ = http.serve_connection(TokioIo::new(socket), service).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Value, Refusal> {
        let usage = "POST a PNG or JPEG to /classify";
        if request.uri().path() != "/classify" {
            return Err(Refusal::new(StatusCode::NOT_FOUND, usage));
        }
        if request.method() != Method::POST {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, usage));
        }
        let full = || Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the queue is full");
        let place = self.queue.admit().ok_or_else(full)?;
        let (body, pixels) = (self.read(request.into_body()).await?, self.limits.pixels);
        let decoding = task::spawn_blocking(move || (place, decode(&body, pixels)));
        let (place, picture) = decoding.await.map_err(failure)?;
        let probabilities = self.queue.classify(place, picture?).await.map_err(failure)?;
        self.likeliest(&probabilities)
    }

    async fn read(&self, body: Incoming) -> Result<Bytes, Refusal> {
        let Limits { body_bytes, timeout, .. } = self.limits;
        let too_large = || {
            Refusal::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over {body_bytes} bytes"),
            )
        };
        if body.size_hint().lower() > body_bytes as u64 {
            return Err(too_large());
        }
        match time::timeout(timeout, Limited::new(body, body_bytes).collect()).await {
            Ok(Ok(body)) => Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(error)) => Err(Refusal::new(StatusCode::BAD_REQUEST, error)),
            Err(_) => Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly")),
        }
    }

    fn likeliest(&self, probabilities: &[f32]) -> Result<Value, Refusal> {
        if !probabilities.iter().all(|probability| probability.is_finite()) {
            return Err(failure("the model's output is not finite"));
        }
        let mut ranking: Vec<_> = probabilities.iter().enumerate().collect();
        ranking.sort_by(|a, b| b.1.total_cmp(a.1));
        let classes = ranking.into_iter().take(CLASSES_IN_ANSWER).map(|(class, probability)| {
            json!({ "class": class, "label": self.labels.get(class), "probability": probability })
        });
        Ok(json!({ "classes": Vec::from_iter(classes) }))
    }
}

fn failure(reason: impl std::fmt::Display) -> Refusal {
    Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, reason)
}

fn respond(answer: Result<Value, Refusal>) -> Response<Full<Bytes>> {
    let (status, body) = match answer {
        Ok(classes) => (StatusCode::OK, classes),
        Err(Refusal(status, reason)) => (status, json!({ "error": reason })),
    };
    let mut response = Response::new(Full::from(format!("{body}\n")));
    *response.status_mut() = status;
    let advice = match status {
        StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST")),
        StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
        _ => None,
    };
    let headers = advice.into_iter().chain([(CONTENT_TYPE, "application/json")]);
    response
        .headers_mut()
        .extend(headers.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}
