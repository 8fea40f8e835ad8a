//! Paths that are URLs. One is never taken for a local folder, and a refusal shows only its scheme: it may hold a password.

use std::path::Path;

use cursorx_core::{Error, Result};

const BUCKET_SCHEMES: [&str; 3] = ["s3", "gs", "az"];

const WEB_SCHEMES: [&str; 2] = ["http", "https"];

fn scheme(path: &Path) -> Option<&str> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let scheme = str::from_utf8(&bytes[..memchr::memmem::find(bytes, b"://")?]).ok()?;
    let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.:".contains(letter));
    is_scheme.then_some(scheme)
}

pub(crate) fn is_url(path: &Path) -> bool {
    scheme(path).is_some()
}

pub(crate) fn is_web(path: &Path) -> bool {
    scheme(path).is_some_and(|scheme| WEB_SCHEMES.contains(&scheme))
}

/// Refuses any URL.
pub(crate) fn check_local(path: &Path) -> Result<()> {
    let refuse = |scheme| Err(Error::usage(format!("{scheme}://… is a URL, but this file must have a local path")));
    scheme(path).map_or(Ok(()), refuse)
}

/// Refuses a URL that cannot be read.
pub(crate) fn check_readable(path: &Path) -> Result<()> {
    let Some(scheme) = scheme(path) else { return Ok(()) };
    if !BUCKET_SCHEMES.contains(&scheme) && !is_web(path) {
        Err(Error::usage(format!("{scheme}://… is a URL, but only s3, gs, az, http and https are known")))
    } else if !cfg!(feature = "object-store") {
        Err(Error::usage(format!("{scheme}://… needs the Cargo feature object-store")))
    } else if is_web(path) {
        Ok(())
    } else {
        split_bucket(path).map(drop)
    }
}

/// Refuses a URL that cannot be written.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    if is_web(path) {
        return Err(Error::usage("a web address can only be read: write to s3://, gs://, az:// or a local path"));
    }
    check_readable(path)
}

/// The scheme and the bucket of `path`, and its key. That is taken as it stands, with no `%` decoded.
pub(crate) fn split_bucket(path: &Path) -> Result<(&str, &str)> {
    let malformed =
        || Error::usage("a place in a store is written s3://bucket/path, or with gs or az, and holds no keys");
    let scheme = scheme(path).filter(|scheme| BUCKET_SCHEMES.contains(scheme)).ok_or_else(malformed)?;
    let text = path.to_str().ok_or_else(malformed)?;
    let rest = &text[scheme.len() + "://".len()..];
    let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    is_name.then(|| (&text[..text.len() - rest.len() + name.len()], key)).ok_or_else(malformed)
}
