//! What went wrong with a request, in words that hold no secret.
//!
//! The library's own messages show whole URLs and the bodies of answers, in which S3 repeats keys and tokens.

use std::error::Error;
use std::io;

use cursorx_core::ErrorKind;
use object_store::RetryError;

#[derive(Clone)]
pub(super) struct Failure {
    kind: io::ErrorKind,
    /// That of the server's last answer.
    pub status: Option<u16>,
    message: String,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { kind: io::ErrorKind::Other, status: None, message: message.into() }
    }

    /// What lies at the bottom of `error`, without any URL.
    pub fn cause_of(error: &object_store::Error) -> String {
        let cause = causes(error).last().map(ToString::to_string).unwrap_or_default();
        let words: Vec<_> =
            cause.split_whitespace().map(|word| if word.contains("://") { "…" } else { word }).collect();
        words.join(" ")
    }

    fn answered(status: u16, body: &str) -> Self {
        let code = error_code(body);
        let (kind, meaning) = match (status, code) {
            (404, Some("NoSuchBucket" | "ContainerNotFound")) => (io::ErrorKind::Other, "there is no such bucket"),
            (404, _) => (io::ErrorKind::NotFound, "there is no such object"),
            (401 | 403, _) => (io::ErrorKind::PermissionDenied, "access is denied"),
            (429 | 500.., _) => (io::ErrorKind::Other, "the server kept failing"),
            _ => (io::ErrorKind::Other, "the server refused"),
        };
        let code = code.map(|code| format!(" {code}")).unwrap_or_default();
        Self { kind, status: Some(status), message: format!("{meaning} ({status}{code})") }
    }
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        let last_try = causes(&error).find_map(|cause| cause.downcast_ref::<RetryError>());
        match last_try.and_then(|last| Some((last.status()?, last.body()))) {
            Some((status, body)) => Self::answered(status.as_u16(), body.unwrap_or_default()),
            None => Self::new(format!("the request failed: {}", Self::cause_of(&error))),
        }
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.kind, failure.message)
    }
}

pub(super) fn is_not_found(error: &cursorx_core::Error) -> bool {
    matches!(error.kind(), ErrorKind::Io { source, .. } if source.kind() == io::ErrorKind::NotFound)
}

fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(error as &dyn Error), |&cause| cause.source())
}

/// The one word by which the XML of all three clouds names an error.
fn error_code(body: &str) -> Option<&str> {
    let (code, _) = body.split_once("<Code>")?.1.split_once("</Code>")?;
    code.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some(code)
}
