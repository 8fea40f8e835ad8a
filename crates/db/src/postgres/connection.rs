//! The protocol's messages on one connection.
//!
//! We speak it ourselves, with `postgres_protocol`, because a row's length must be checked before the row is read,
//! and because each column is to come in the format that suits its type.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{DATA_ROW_TAG, Header, Message, NOTICE_RESPONSE_TAG};
use postgres_protocol::message::frontend;

use super::connect::Server;
use super::failure::{Failure, Outcome};
use super::socket::{Patience, Stream};
use crate::watch::POLL;

/// The most that is read at once.
const READ_BYTES: usize = 32 << 10;

/// The longest message other than a row. That for 1664 columns, the most there can be, takes an eighth of it.
const MAX_MESSAGE_BYTES: usize = 1 << 20;

const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

/// Dropping it cancels whatever the server is doing for it.
pub(super) struct Connection {
    pub server: Arc<Server>,
    pub stream: Stream,
    received: BytesMut,
    /// Where reads land, so that `received` need not be zeroed first.
    landing: Box<[u8]>,
    /// How much of a notice is still to be passed over.
    notice_left: usize,
    /// The settings that the server reports.
    reported: HashMap<String, String>,
    /// The process and the secret that a cancellation names.
    key: Option<(i32, i32)>,
    is_busy: bool,
}

impl Connection {
    pub(super) fn new(server: Arc<Server>, stream: Stream) -> Self {
        let landing = vec![0; READ_BYTES].into();
        Self {
            server,
            stream,
            received: BytesMut::new(),
            landing,
            notice_left: 0,
            reported: HashMap::new(),
            key: None,
            is_busy: false,
        }
    }

    pub(super) fn setting(&self, name: &str) -> &str {
        self.reported.get(name).map_or("", String::as_str)
    }

    pub(super) fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Outcome<()> {
        let mut messages = BytesMut::new();
        write(&mut messages)?;
        self.is_busy = true;
        Ok(self.stream.send(&messages)?)
    }

    /// The next message that is an answer to ours. `admit_row` is given a row's length before the row is read.
    pub(super) fn receive(&mut self, mut admit_row: impl FnMut(usize) -> Outcome<()>) -> Outcome<Message> {
        loop {
            self.skip_notice()?;
            let header = loop {
                match Header::parse(&self.received)? {
                    Some(header) => break header,
                    None => self.read(READ_BYTES)?,
                }
            };
            let len = 1 + header.len() as usize;
            match header.tag() {
                NOTICE_RESPONSE_TAG => {
                    self.notice_left = len;
                    continue;
                }
                DATA_ROW_TAG => admit_row(len)?,
                _ if len > MAX_MESSAGE_BYTES => return Err(Failure::fatal("the server sent a message of over 1 MiB")),
                _ => {}
            }
            self.fill(len)?;
            match Message::parse(&mut self.received)?.ok_or_else(Failure::unexpected)? {
                Message::ErrorResponse(response) => return Err(Failure::refusal(&response)),
                Message::ParameterStatus(status) => {
                    if status.name()? == "client_encoding" && !matches!(status.value()?, "UTF8" | "UNICODE") {
                        return Err(Failure::fatal("client_encoding must stay UTF8"));
                    }
                    self.reported.insert(status.name()?.into(), status.value()?.into());
                }
                Message::BackendKeyData(key) => self.key = Some((key.process_id(), key.secret_key())),
                Message::NotificationResponse(_) => {}
                message => {
                    self.is_busy &= !matches!(message, Message::ReadyForQuery(_));
                    return Ok(message);
                }
            }
        }
    }

    /// The next message, outside the rows of the user's query.
    pub(super) fn answer(&mut self) -> Outcome<Message> {
        self.receive(|len| if len > MAX_MESSAGE_BYTES { Err(Failure::unexpected()) } else { Ok(()) })
    }

    /// Fails if the server has refused what it is still being sent. It does not wait.
    pub(super) fn check_not_refused(&mut self) -> Outcome<()> {
        self.stream.set_waits(false);
        let answer = self.answer();
        self.stream.set_waits(true);
        match answer {
            Err(Failure::Broken(error)) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
            answer => Err(answer.err().unwrap_or_else(Failure::unexpected)),
        }
    }

    /// Sends messages that end in a sync, and gives the answers. After a refusal the connection is ready again.
    pub(super) fn exchange(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Outcome<Vec<Message>> {
        self.send(write)?;
        let mut answers = Ok(Vec::new());
        loop {
            match (self.answer(), &mut answers) {
                (Ok(Message::ReadyForQuery(_)), _) => return answers,
                (Ok(message), Ok(answers)) => answers.push(message),
                (Ok(_), Err(_)) => {}
                (Err(refusal @ Failure::Refused { .. }), Ok(_)) => answers = Err(refusal),
                (Err(failure), Ok(_)) => return Err(failure),
                // The server hangs up after a fatal refusal, which says more.
                (Err(_), Err(_)) => return answers,
            }
        }
    }

    /// Runs statements of our own, and gives the first column of their rows.
    pub(super) fn run(&mut self, sql: &str) -> Outcome<Vec<String>> {
        let mut values = Vec::new();
        for answer in self.exchange(|out| frontend::query(sql, out))? {
            if let Message::DataRow(row) = answer {
                let range = row.ranges().next()?.flatten().unwrap_or_default();
                values.push(String::from_utf8_lossy(&row.buffer()[range]).into());
            }
        }
        Ok(values)
    }

    /// Asks the server to stop what it is doing for us, if anything. Nothing more may be sent or received.
    pub(super) fn abandon(&mut self) {
        let was_busy = std::mem::take(&mut self.is_busy);
        self.received = BytesMut::new();
        if let (true, Some((process, secret))) = (was_busy, self.key) {
            // If that fails, the server stops when it next writes to the closed connection.
            let _ = self.cancel(process, secret);
        }
    }

    /// A busy server does not read, so the request goes over a connection of its own.
    fn cancel(&self, process: i32, secret: i32) -> Outcome<()> {
        let is_encrypted = self.stream.certificate().is_some();
        let mut stream = self.server.stream(is_encrypted, true, Patience::new(None, Some(CANCEL_TIMEOUT)))?;
        let mut request = BytesMut::new();
        frontend::cancel_request(process, secret, &mut request);
        stream.send(&request)?;
        // The server hangs up once it has acted.
        Ok(stream.receive(&mut [0]).map(drop)?)
    }

    fn read(&mut self, most: usize) -> io::Result<()> {
        let count = self.stream.receive(&mut self.landing[..most.min(READ_BYTES)])?;
        self.received.extend_from_slice(&self.landing[..count]);
        Ok(())
    }

    /// Receives until `len` bytes are at hand. A long message gets a buffer of just its size.
    fn fill(&mut self, len: usize) -> io::Result<()> {
        let is_long = len > READ_BYTES;
        if is_long && self.received.len() < len {
            // Copied out first, so that the last long buffer is freed before the next is made.
            let start = std::mem::take(&mut self.received).to_vec();
            self.received = BytesMut::with_capacity(len);
            self.received.extend_from_slice(&start);
        }
        while self.received.len() < len {
            self.read(if is_long { len - self.received.len() } else { READ_BYTES })?;
        }
        Ok(())
    }

    fn skip_notice(&mut self) -> io::Result<()> {
        while self.received.len() < self.notice_left {
            self.notice_left -= self.received.len();
            self.received.clear();
            self.read(READ_BYTES)?;
        }
        self.received.advance(std::mem::take(&mut self.notice_left));
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.abandon();
        // Without a goodbye the server logs a complaint.
        self.stream.set_patience(Patience::new(None, Some(POLL)));
        let mut goodbye = BytesMut::new();
        frontend::terminate(&mut goodbye);
        if self.key.is_some() {
            let _ = self.stream.send(&goodbye);
        }
    }
}
