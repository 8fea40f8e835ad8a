//! A small HTTP server on loopback, whose answers a test decides. It can pass requests on to the S3 gateway.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

pub struct Request {
    /// The request line and the headers.
    pub head: String,
    body: Vec<u8>,
}

pub struct Server {
    pub url: String,
    /// The first line of each request, and the length of its answer.
    log: Arc<Mutex<Vec<(String, usize)>>>,
    most_at_once: Arc<AtomicUsize>,
}

impl Server {
    /// Sends whatever `answer` gives, and then closes the connection.
    pub fn start(answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, log: Arc::default(), most_at_once: Arc::default() };
        let (log, most_at_once, at_once) = (server.log.clone(), server.most_at_once.clone(), AtomicUsize::new(0));
        let serve = Arc::new(move |mut client: TcpStream| {
            let request = Request::read(&client)?;
            most_at_once.fetch_max(at_once.fetch_add(1, SeqCst) + 1, SeqCst);
            let answer = answer(&request);
            at_once.fetch_sub(1, SeqCst);
            log.lock().unwrap().push((request.head.lines().next().unwrap().into(), answer.len()));
            client.write_all(&answer)
        });
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || serve(client));
            }
        });
        server
    }

    /// The requests since the last call, and the bytes of their answers.
    pub fn take_traffic(&self) -> (Vec<String>, usize) {
        let (requests, lengths): (_, Vec<_>) = self.log.lock().unwrap().drain(..).unzip();
        (requests, lengths.iter().sum())
    }

    pub fn most_at_once(&self) -> usize {
        self.most_at_once.swap(0, SeqCst)
    }
}

impl Request {
    fn read(client: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(client);
        let head = read_head(&mut reader)?;
        let mut body = vec![0; header(&head, "content-length").map_or(0, |len| len.parse().unwrap())];
        reader.read_exact(&mut body).map(|()| Self { head, body })
    }

    pub fn range(&self) -> Option<Range<usize>> {
        let (first, last) = header(&self.head, "range")?.strip_prefix("bytes=")?.split_once('-')?;
        Some(first.parse().ok()?..last.parse::<usize>().ok()? + 1)
    }

    /// The answer for the range of `file` that is asked for.
    pub fn serve(&self, file: &[u8], tag: &str) -> Vec<u8> {
        let Some(Range { start, end }) = self.range() else { return answer(200, "", file) };
        let end = end.min(file.len());
        if start >= end {
            return answer(416, "", b"");
        }
        let headers = format!("content-range: bytes {start}-{}/{}\r\netag: W/\"{tag}\"\r\n", end - 1, file.len());
        answer(206, &headers, &file[start..end])
    }

    /// The answer of the server at `port`.
    pub fn pass_on(&self, port: u16) -> Vec<u8> {
        let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let head = self.head.replace("\r\n\r\n", "\r\nconnection: close\r\n\r\n");
        server.write_all(&[head.as_bytes(), &self.body].concat()).unwrap();
        let mut reader = BufReader::new(server);
        let head = read_head(&mut reader).unwrap();
        let len = header(&head.to_lowercase(), "content-length").map_or(u64::MAX, |len| len.parse().unwrap());
        let mut answer = head.into_bytes();
        reader.take(len).read_to_end(&mut answer).unwrap();
        answer
    }
}

fn read_head(reader: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

pub fn answer(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
    [head.as_bytes(), body].concat()
}
