use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::Duration,
};

use super::{GREETING, Id, MAX_CALLERS, Rendezvous};

const ID: Id = [7; 128];
const SHORT: Duration = Duration::from_millis(300);

/// Rank 0, listening on a free port of loopback.
fn first(world_size: u32) -> (Rendezvous, TcpListener) {
    let (host, limit) = ("127.0.0.1".into(), Duration::from_secs(120));
    let first = Rendezvous { rank: 0, world_size, job: 1, host, port: 0, limit };
    let listener = first.listen().unwrap();
    let address = listener.local_addr().unwrap();
    assert!(address.ip().is_loopback());
    (Rendezvous { port: address.port(), ..first }, listener)
}

#[test]
fn all_ranks_get_the_id_and_strangers_get_nothing() {
    let (first, listener) = &first(4);
    let greeting = |job, world_size, rank| {
        Rendezvous { job, world_size, ..first.clone() }.header(GREETING, rank)
    };
    let mut messages = vec![b"GET / HTTP/1.1\r\nHost: a\r\n\r\n".to_vec(), vec![0xff; 5000]];
    messages.extend([greeting(2, 4, 1), greeting(1, 5, 1), greeting(1, 4, 0), greeting(1, 4, 4)]);
    messages.push(greeting(1, 4, 1)[..23].into());
    messages.resize(MAX_CALLERS + 20, Vec::new());
    thread::scope(|scope| {
        let server = scope.spawn(|| first.hand_out(listener, &ID));
        let call = |message: &Vec<u8>| {
            let mut stranger = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            // Rank 0 may have hung up already.
            let _ = stranger.write_all(message);
            stranger
        };
        let strangers = Vec::from_iter(messages.iter().map(call));
        let ranks =
            [1, 2, 3].map(|rank| scope.spawn(move || Rendezvous { rank, ..first.clone() }.fetch()));
        ranks.into_iter().for_each(|rank| assert_eq!(rank.join().unwrap().unwrap(), ID));
        server.join().unwrap().unwrap();
        for mut stranger in strangers {
            assert_eq!(stranger.read(&mut [0]).unwrap_or(0), 0);
        }
    });
}

#[test]
fn a_rank_that_never_comes_is_named_and_the_others_give_up() {
    let (first, listener) = first(4);
    let waiting = Rendezvous { rank: 2, limit: SHORT, ..first.clone() };
    let error = waiting.fetch().unwrap_err().to_string();
    assert!(error.contains("rank 0 did not answer within 300ms"), "{error}");
    let error =
        Rendezvous { limit: SHORT, ..first }.hand_out(&listener, &ID).unwrap_err().to_string();
    assert!(error.contains("the ranks [1, 3] did not come"), "{error}");
}

#[test]
fn a_rank_takes_no_id_from_a_stranger_and_tries_again() {
    let (first, listener) = first(2);
    let second = Rendezvous { rank: 1, ..first.clone() };
    let fetched = thread::spawn(move || second.fetch());
    listener.set_nonblocking(false).unwrap();
    let (mut caller, _) = listener.accept().unwrap();
    caller.write_all(&[b'?'; 500]).unwrap();
    listener.set_nonblocking(true).unwrap();
    first.hand_out(&listener, &ID).unwrap();
    assert_eq!(fetched.join().unwrap().unwrap(), ID);
}

#[test]
fn a_port_that_is_taken_is_explained() {
    let (first, _listener) = first(2);
    let error = first.listen().unwrap_err().to_string();
    assert!(error.contains("cannot listen") && error.contains("CUDNN_TRAIN_PORT"), "{error}");
}
