//! The server's HTTP, batches and limits, on loopback and with a stand-in for the model.

use std::io::{Cursor, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use examples::serve::{Limits, Server, queue};
use image::{ImageFormat, Rgb, RgbImage};
use serde_json::{Value, json};

/// Longer than any test takes, and short enough to end one that hangs.
const NEVER: Duration = Duration::from_secs(60);
const LIMITS: Limits = Limits { body_bytes: 4000, pixels: 1000, timeout: NEVER };

/// A server whose batches wait until they are full.
fn start(
    [capacity, batch]: [u16; 2],
    limits: Limits,
    classify: impl FnMut(&[&RgbImage]) -> Result<Vec<Vec<f32>>> + Send + 'static,
) -> SocketAddr {
    let (queue, batches) = queue(capacity, batch.into(), NEVER);
    thread::spawn(move || batches.work(classify));
    listen(Server { queue, limits, labels: vec!["zero".into(), "\"one\"".into()] })
}

fn listen(server: Server) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || server.run(listener));
    address
}

/// Of eight classes, a picture's is the value of its first byte.
fn first_byte(pictures: &[&RgbImage]) -> Result<Vec<Vec<f32>>> {
    let one_hot = |byte: u8| (0..8).map(|class| f32::from(class == byte)).collect();
    Ok(pictures.iter().map(|picture| one_hot(picture.as_raw()[0])).collect())
}

fn encoded(format: ImageFormat, [width, height]: [u32; 2], byte: u8) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    RgbImage::from_pixel(width, height, Rgb([byte; 3])).write_to(&mut file, format).unwrap();
    file.into_inner()
}

fn png(byte: u8) -> Vec<u8> {
    encoded(ImageFormat::Png, [4, 3], byte)
}

/// Sends `target` and one more header, and leaves the connection open for the answer.
fn send(address: SocketAddr, target: &str, header: &str, body: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    let head = format!("{target} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n{header}\r\n\r\n");
    socket.write_all(&[head.as_bytes(), body].concat()).unwrap();
    socket
}

fn post(address: SocketAddr, body: &[u8]) -> TcpStream {
    send(address, "POST /classify", &format!("Content-Length: {}", body.len()), body)
}

fn answer(mut socket: TcpStream) -> (u16, Value) {
    let mut text = String::new();
    socket.set_read_timeout(Some(NEVER)).unwrap();
    socket.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    assert!(head.contains("content-type: application/json"), "{head}");
    (head.split(' ').nth(1).unwrap().parse().unwrap(), serde_json::from_str(body).unwrap())
}

#[track_caller]
fn assert_class(socket: TcpStream, class: u8) {
    let (status, body) = answer(socket);
    assert_eq!((status, &body["classes"][0]["class"]), (200, &json!(class)), "{body}");
}

#[track_caller]
fn assert_refused(socket: TcpStream, status: u16, says: &str) {
    let (given, body) = answer(socket);
    assert!(given == status && body["error"].as_str().unwrap().contains(says), "{given} {body}");
}

#[test]
fn a_picture_gets_its_five_likeliest_classes_with_their_labels() {
    let address = start([1, 1], LIMITS, first_byte);
    let (_, body) = answer(post(address, &png(1)));
    assert_eq!(body["classes"][0], json!({ "class": 1, "label": "\"one\"", "probability": 1.0 }));
    assert_eq!(body["classes"][4], json!({ "class": 4, "label": null, "probability": 0.0 }));
    assert_eq!(body["classes"][5], Value::Null);
    assert_class(post(address, &encoded(ImageFormat::Jpeg, [9, 9], 0)), 0);
}

#[test]
fn requests_share_batches_and_each_gets_its_own_answer() {
    let (sender, sizes) = mpsc::channel();
    let address = start([6, 3], LIMITS, move |pictures| {
        sender.send(pictures.len())?;
        first_byte(pictures)
    });
    let requests = [5, 1, 4, 2, 7, 3].map(|class| (post(address, &png(class)), class));
    requests.into_iter().for_each(|(socket, class)| assert_class(socket, class));
    assert_eq!(Vec::from_iter(sizes.try_iter()), [3, 3]);
}

#[test]
fn a_lone_request_runs_when_its_patience_ends() {
    let (queue, batches) = queue(8, 8, Duration::from_millis(1));
    thread::spawn(move || batches.work(first_byte));
    assert_class(post(listen(Server { queue, limits: LIMITS, labels: Vec::new() }), &png(6)), 6);
}

#[test]
fn a_full_queue_refuses_until_its_work_is_done_even_if_the_client_has_gone() {
    let ((started, starts), (finish, finishes)) = (mpsc::channel(), mpsc::channel());
    let address = start([1, 1], LIMITS, move |pictures| {
        started.send(())?;
        finishes.recv()?;
        first_byte(pictures)
    });
    let first = post(address, &png(1));
    starts.recv().unwrap();
    assert_refused(post(address, &png(2)), 503, "the queue is full");
    finish.send(()).unwrap();
    assert_class(first, 1);

    let abandoned = post(address, &png(3));
    starts.recv().unwrap();
    drop(abandoned);
    assert_refused(post(address, &png(4)), 503, "the queue is full");
}

#[test]
fn a_bad_request_gets_its_reason_and_gives_up_its_place() {
    let address = start([1, 1], LIMITS, first_byte);
    let classify = |header, body: &[u8]| send(address, "POST /classify", header, body);
    assert_refused(send(address, "GET /", "Accept: */*", b""), 404, "/classify");
    assert_refused(send(address, "GET /classify", "Accept: */*", b""), 405, "POST");
    assert_refused(post(address, b""), 415, "PNG or JPEG");
    assert_refused(post(address, b"GIF89a, which is not built in"), 415, "PNG or JPEG");
    assert_refused(post(address, &png(1)[..50]), 400, "PNG or JPEG");
    assert_refused(classify("Content-Length: 99999999999", b""), 413, "over 4000 bytes");
    let chunked = format!("fa1\r\n{}\r\n0\r\n\r\n", "x".repeat(4001));
    assert_refused(classify("Transfer-Encoding: chunked", chunked.as_bytes()), 413, "over 4000");
    for format in [ImageFormat::Png, ImageFormat::Jpeg] {
        assert_refused(post(address, &encoded(format, [40, 26], 0)), 413, "more than 1000 pixels");
    }
    assert_refused(post(address, &encoded(ImageFormat::Png, [33, 2], 0)), 422, "16 to 1");
    assert_class(post(address, &encoded(ImageFormat::Png, [40, 25], 2)), 2);
}

#[test]
fn a_body_that_never_ends_times_out() {
    let limits = Limits { timeout: Duration::from_secs(1), ..LIMITS };
    let address = start([1, 1], limits, first_byte);
    assert_refused(send(address, "POST /classify", "Content-Length: 9", b"x"), 408, "too slowly");
}

#[test]
fn a_failure_of_the_model_costs_only_its_own_batch() {
    let address = start([1, 1], LIMITS, |pictures| match pictures[0].as_raw()[0] {
        1 => bail!("the GPU is out of memory"),
        2 => Ok(vec![vec![f32::NAN]]),
        3 => Ok(Vec::new()),
        _ => first_byte(pictures),
    });
    assert_refused(post(address, &png(1)), 500, "out of memory");
    assert_refused(post(address, &png(2)), 500, "not finite");
    assert_refused(post(address, &png(3)), 500, "0 results for 1");
    assert_class(post(address, &png(4)), 4);
}

#[test]
fn a_request_fails_and_does_not_hang_once_no_worker_is_left() {
    let (queue, _) = queue(1, 1, NEVER);
    let address = listen(Server { queue, limits: LIMITS, labels: Vec::new() });
    assert_refused(post(address, &png(1)), 500, "the model has stopped");
}
