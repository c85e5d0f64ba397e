//! Takes NCCL's id from rank 0 to the others, over TCP.
//!
//! Each rank sends a greeting of a fixed length. Once all have, rank 0 answers each with the id.
//! Any other connection is closed unanswered, and none can hold up the rest.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, ErrorKind, Read, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs},
    thread,
    time::{Duration, Instant},
};

use crate::error::{Error, Result};

/// Each message has one of these, then the job, the world's size and the rank.
const GREETING: &[u8; 12] = b"cudnn-rank 1";
const ANSWER: &[u8; 12] = b"cudnn-nccl 1";
const HEADER_BYTES: usize = 24;

/// So many connections may wait to greet. A rank that is pushed out tries again.
const MAX_CALLERS: usize = 128;

const INTERVAL: Duration = Duration::from_millis(20);

/// A host may have another address that does answer.
const CONNECT_LIMIT: Duration = Duration::from_secs(5);

type Id = [u8; 128];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rendezvous {
    pub(super) rank: u32,
    pub(super) world_size: u32,
    /// It tells the ranks of this job from those of another.
    pub(super) job: u32,
    /// Rank 0's.
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) limit: Duration,
}

impl Rendezvous {
    /// A machine's own name may mean loopback only to itself, so then it listens on all its addresses.
    pub(super) fn listen(&self) -> Result<TcpListener> {
        let listen = || {
            let own = self.addresses()?.next().ok_or(ErrorKind::AddrNotAvailable)?.ip();
            let is_literal = self.host == "localhost" || self.host.parse::<IpAddr>().is_ok();
            let address = match own {
                _ if is_literal && own.is_loopback() => own,
                IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
                IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
            };
            let listener = TcpListener::bind((address, self.port))?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        listen().map_err(|error| {
            self.failure(&format!("cannot listen: {error}"), "set CUDNN_TRAIN_PORT to a free port")
        })
    }

    /// Rank 0's side.
    pub(super) fn hand_out(&self, listener: &TcpListener, id: &Id) -> Result<()> {
        let (started, mut callers, mut ranks) = (Instant::now(), VecDeque::new(), BTreeMap::new());
        while ranks.len() + 1 < self.world_size as usize {
            if started.elapsed() >= self.limit {
                let absent = (1..self.world_size).filter(|rank| !ranks.contains_key(rank));
                let absent = Vec::from_iter(absent.take(8));
                let cause = format!("the ranks {absent:?} did not come within {:?}", self.limit);
                return Err(
                    self.failure(&cause, "see whether they started, and can reach this port")
                );
            }
            thread::sleep(INTERVAL);
            let new = listener.incoming().take(MAX_CALLERS).map_while(io::Result::ok);
            callers.extend(new.filter(|caller| caller.set_nonblocking(true).is_ok()));
            for caller in std::mem::take(&mut callers) {
                match self.greeting(&caller) {
                    Ok(Some(rank)) => _ = ranks.insert(rank, caller),
                    Ok(None) => callers.push_back(caller),
                    Err(_) => {}
                }
            }
            callers.drain(..callers.len().saturating_sub(MAX_CALLERS));
        }
        ranks.into_iter().try_for_each(|(rank, mut caller)| {
            caller.write_all(&[&self.header(ANSWER, rank)[..], id].concat()).map_err(|error| {
                self.failure(&format!("rank {rank} has gone: {error}"), "see why it ended")
            })
        })
    }

    /// The side of any other rank. It tries until the limit, since rank 0 may start later.
    pub(super) fn fetch(&self) -> Result<Id> {
        let (started, mut cause) = (Instant::now(), io::Error::from(ErrorKind::TimedOut));
        let left = || self.limit.checked_sub(started.elapsed()).filter(|left| !left.is_zero());
        while left().is_some() {
            let addresses = self.addresses().map_err(|error| cause = error);
            for address in addresses.into_iter().flatten() {
                match left().map(|left| self.ask(address, left)) {
                    Some(Ok(id)) => return Ok(id),
                    Some(Err(error)) => cause = error,
                    None => {}
                }
            }
            thread::sleep(INTERVAL);
        }
        let cause = format!("rank 0 did not answer within {:?}: {cause}", self.limit);
        Err(self.failure(&cause, "see whether all ranks started, and can reach this port"))
    }

    fn ask(&self, address: SocketAddr, limit: Duration) -> io::Result<Id> {
        let mut stream = TcpStream::connect_timeout(&address, limit.min(CONNECT_LIMIT))?;
        stream.set_read_timeout(Some(limit))?;
        stream.write_all(&self.header(GREETING, self.rank))?;
        // Byte by byte, so that a stranger's answer is refused at once, however slowly it comes.
        for wanted in self.header(ANSWER, self.rank) {
            let mut byte = [0];
            stream.read_exact(&mut byte).map_err(explain)?;
            if byte != [wanted] {
                return Err(io::Error::other("another program has the port"));
            }
        }
        let mut id = [0; size_of::<Id>()];
        stream.read_exact(&mut id).map(|()| id).map_err(explain)
    }

    /// The rank that `caller` is, or `None` if it has not said yet.
    fn greeting(&self, mut caller: &TcpStream) -> io::Result<Option<u32>> {
        let mut bytes = [0; HEADER_BYTES];
        match caller.peek(&mut bytes) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(HEADER_BYTES) => caller.read_exact(&mut bytes)?,
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => return Ok(None),
        }
        let [.., a, b, c, d] = bytes;
        let rank = u32::from_be_bytes([a, b, c, d]);
        let is_ours = (1..self.world_size).contains(&rank) && self.header(GREETING, rank) == bytes;
        if is_ours { Ok(Some(rank)) } else { Err(ErrorKind::InvalidData.into()) }
    }

    fn header(&self, kind: &[u8; 12], rank: u32) -> Vec<u8> {
        [kind, [self.job, self.world_size, rank].map(u32::to_be_bytes).as_flattened()].concat()
    }

    fn addresses(&self) -> io::Result<impl Iterator<Item = SocketAddr>> {
        (&*self.host, self.port).to_socket_addrs()
    }

    fn failure(&self, cause: &str, fix: &str) -> Error {
        let Self { rank, world_size, host, port, .. } = self;
        Error::Rendezvous(format!(
            "rank {rank} of {world_size}, at {host}:{port}: {cause}\n  fix: {fix}"
        ))
    }
}

fn explain(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => io::Error::other("it waits for other ranks"),
        ErrorKind::UnexpectedEof => io::Error::other("it gave up, or is of another job"),
        _ => error,
    }
}
