//! A stream to a server, on which no wait outlasts a deadline or the run's [`Watch`].

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use rustls::{ClientConnection, StreamOwned};
use socket2::{SockAddr, Socket, Type};

use super::failure::Outcome;
use super::settings::{Host, Settings};
use crate::watch::{POLL, Watch};

/// The most that is taken from a socket at once without being asked for.
const MAX_COLLECTED: u64 = 1 << 20;

/// What ends a wait.
#[derive(Clone)]
pub(super) struct Patience {
    pub watch: Option<Watch>,
    pub deadline: Option<Instant>,
}

impl Patience {
    pub(super) fn new(watch: Option<&Watch>, timeout: Option<Duration>) -> Self {
        Self { watch: watch.cloned(), deadline: timeout.map(|timeout| Instant::now() + timeout) }
    }

    fn check(&self) -> io::Result<()> {
        self.watch.iter().try_for_each(Watch::check).map_err(io::Error::other)?;
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "connect_timeout expired"));
        }
        Ok(())
    }

    /// Waits for a call that cannot be interrupted, and leaves it to its thread if that takes too long.
    fn wait_for<T: Send + 'static>(&self, call: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
        let (sender, outcome) = channel();
        thread::Builder::new().name("cursorx-connect".into()).spawn(move || drop(sender.send(call())))?;
        loop {
            match outcome.recv_timeout(POLL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => self.check()?,
                Err(error) => return Err(io::Error::other(error)),
            }
        }
    }
}

/// The addresses of `host`.
pub(super) fn resolve(host: &Host, patience: &Patience) -> io::Result<Vec<SockAddr>> {
    match (host.socket(), host.address) {
        (Some(path), _) => Ok(vec![SockAddr::unix(path)?]),
        (_, Some(address)) => Ok(vec![SocketAddr::new(address, host.port).into()]),
        _ => {
            let name_and_port = (host.name.clone(), host.port);
            patience.wait_for(move || Ok(name_and_port.to_socket_addrs()?.map(Into::into).collect()))
        }
    }
}

pub(super) struct Plain {
    socket: Socket,
    patience: Patience,
    /// What has been taken from the socket before it was asked for.
    arrived: VecDeque<u8>,
    /// Whether a read waits for more than that.
    waits: bool,
}

impl Plain {
    pub(super) fn connect(address: &SockAddr, settings: &Settings, patience: Patience) -> io::Result<Self> {
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        if !address.is_unix() {
            socket.set_tcp_nodelay(true)?;
            settings.keepalive.iter().try_for_each(|keepalive| socket.set_tcp_keepalive(keepalive))?;
            #[cfg(target_os = "linux")]
            socket.set_tcp_user_timeout(settings.tcp_user_timeout)?;
        }
        let address = address.clone();
        let socket = patience.wait_for(move || socket.connect(&address).map(|()| socket))?;
        socket.set_read_timeout(Some(POLL))?;
        socket.set_write_timeout(Some(POLL))?;
        Ok(Self { socket, patience, arrived: VecDeque::new(), waits: true })
    }

    /// Asks the server whether it speaks TLS. Only its one byte is read, so nothing sent in the clear can pass for
    /// a part of the encrypted stream.
    pub(super) fn offers_tls(&mut self) -> io::Result<bool> {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        self.write_all(&request)?;
        let mut answer = [0];
        self.read_exact(&mut answer)?;
        match &answer {
            b"S" => Ok(true),
            b"N" => Ok(false),
            _ => Err(io::Error::other("the server gave no answer to the request for TLS")),
        }
    }

    pub(super) fn encrypt(mut self, mut client: ClientConnection) -> Outcome<Stream> {
        while client.is_handshaking() {
            client.complete_io(&mut self)?;
        }
        Ok(Stream::Tls(Box::new(StreamOwned::new(client, self))))
    }

    /// Takes from the socket what has arrived, without waiting.
    fn collect(&mut self) -> io::Result<()> {
        self.socket.set_nonblocking(true)?;
        // It ends when the socket has no more. If the connection is broken, the next read that waits says so.
        let _ = io::copy(&mut (&self.socket).take(MAX_COLLECTED), &mut self.arrived);
        self.socket.set_nonblocking(false)
    }

    fn patiently<T>(&mut self, mut call: impl FnMut(&mut Self) -> io::Result<T>) -> io::Result<T> {
        use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
        loop {
            self.patience.check()?;
            match call(self) {
                Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {}
                // Elsewhere it means that the connection is dead.
                Err(error) if error.kind() == TimedOut && cfg!(windows) => {}
                outcome => return outcome,
            }
        }
    }
}

impl Read for Plain {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.arrived.is_empty() && !self.waits {
            self.collect()?;
        }
        match self.arrived.is_empty() {
            false => self.arrived.read(buffer),
            true if self.waits => self.patiently(|plain| plain.socket.read(buffer)),
            true => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

impl Write for Plain {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|plain| match plain.socket.write(bytes) {
            // The server may have stopped reading until we take what it has to say.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => plain.collect().and(Err(error)),
            outcome => outcome,
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) enum Stream {
    Plain(Plain),
    Tls(Box<StreamOwned<ClientConnection, Plain>>),
}

impl Stream {
    fn plain(&mut self) -> &mut Plain {
        match self {
            Self::Plain(plain) => plain,
            Self::Tls(tls) => &mut tls.sock,
        }
    }

    pub(super) fn set_patience(&mut self, patience: Patience) {
        self.plain().patience = patience;
    }

    /// Whether [`receive`](Self::receive) waits, or else fails with [`WouldBlock`](io::ErrorKind::WouldBlock).
    pub(super) fn set_waits(&mut self, waits: bool) {
        self.plain().waits = waits;
    }

    /// The server's certificate, if the stream is encrypted.
    pub(super) fn certificate(&self) -> Option<&[u8]> {
        let Self::Tls(tls) = self else { return None };
        Some(tls.conn.peer_certificates()?.first()?)
    }

    pub(super) fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(plain) => plain.write_all(bytes),
            Self::Tls(tls) => tls.write_all(bytes).and_then(|()| tls.flush()),
        }
    }

    /// Reads at least one byte.
    pub(super) fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = match self {
            Self::Plain(plain) => plain.read(buffer),
            Self::Tls(tls) => tls.read(buffer),
        };
        let closed = || io::Error::other("the server closed the connection");
        match outcome {
            Ok(0) => Err(closed()),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(closed()),
            outcome => outcome,
        }
    }
}
