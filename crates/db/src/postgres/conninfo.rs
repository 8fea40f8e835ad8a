//! libpq's two ways to write connection parameters, and the variables that fill in the rest.
//!
//! No error here shows a value: after a slip, any of them may be a part of the password.

use std::collections::BTreeMap;

use cursorx_core::{Error, Result};
use percent_encoding::percent_decode_str;

/// Every parameter that libpq knows, with its variable if it has one.
const PARAMETERS: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("client_encoding", "PGCLIENTENCODING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssdelegation", "PGGSSDELEGATION"),
    ("gssencmode", "PGGSSENCMODE"),
    ("gsslib", "PGGSSLIB"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("krbsrvname", "PGKRBSRVNAME"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("max_protocol_version", "PGMAXPROTOCOLVERSION"),
    ("min_protocol_version", "PGMINPROTOCOLVERSION"),
    ("oauth_client_id", ""),
    ("oauth_client_secret", ""),
    ("oauth_issuer", ""),
    ("oauth_scope", ""),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("replication", ""),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("scram_client_key", ""),
    ("scram_server_key", ""),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcompression", "PGSSLCOMPRESSION"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslkeylogfile", ""),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslpassword", ""),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

/// Looks up an environment variable.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Whether `location` is meant as a URL or as pairs.
pub(crate) fn is_location(location: &str) -> bool {
    let first_key = location.split_once('=').map(|(key, _)| key.trim());
    after_scheme(location).is_some() || first_key.is_some_and(|key| known(key).is_some())
}

fn after_scheme(location: &str) -> Option<&str> {
    location.strip_prefix("postgres://").or_else(|| location.strip_prefix("postgresql://"))
}

fn known(key: &str) -> Option<&'static (&'static str, &'static str)> {
    PARAMETERS.iter().find(|(name, _)| *name == key)
}

/// The parameters that were given and have not been taken yet.
#[derive(Default)]
pub(super) struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    pub(super) fn parse(location: &str, environment: Environment<'_>) -> Result<Self> {
        let mut parameters = Self::default();
        match after_scheme(location) {
            Some(url) => parameters.read_url(url)?,
            None => parameters.read_pairs(location)?,
        }
        for (name, variable) in PARAMETERS.iter().filter(|(_, variable)| !variable.is_empty()) {
            if let Some(value) = environment(variable) {
                parameters.0.entry(name).or_insert(value);
            }
        }
        if environment("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            parameters.0.entry("sslmode").or_insert("require".into());
        }
        Ok(parameters)
    }

    /// `[user[:password]@][host[:port][,…]][/database][?key=value[&…]]`
    fn read_url(&mut self, url: &str) -> Result<()> {
        let (account, rest) = match url.find(['@', '/']) {
            Some(at) if url[at..].starts_with('@') => (&url[..at], &url[at + 1..]),
            _ => ("", url),
        };
        let (user, password) = account.split_once(':').unwrap_or((account, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        if rest.contains('@') {
            return Err(malformed_url());
        }
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).collect::<Result<_>>()?;
        let parts = [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", database),
        ];
        for (name, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
            self.0.insert(name, decoded(value)?);
        }
        let mut may_be_password = query.contains('@') || !ports.concat().bytes().all(|byte| byte.is_ascii_digit());
        for pair in query.split_terminator('&') {
            let (key, value) =
                pair.split_once('=').filter(|(_, value)| !value.contains('=')).ok_or_else(malformed_url)?;
            self.set(&decoded(key)?, decoded(value)?, may_be_password)?;
            may_be_password |= key.ends_with("password");
        }
        Ok(())
    }

    /// `key=value`, apart by blanks. A value may be in single quotes, and a backslash escapes.
    fn read_pairs(&mut self, mut text: &str) -> Result<()> {
        let malformed = || Error::usage("the connection string is not of the form key=value key='a value' …");
        let mut may_be_password = false;
        while !text.trim_ascii().is_empty() {
            let (key, rest) = text.split_once('=').ok_or_else(malformed)?;
            let rest = rest.trim_ascii_start();
            let is_quoted = rest.starts_with('\'');
            let mut chars = rest[usize::from(is_quoted)..].chars();
            let mut value = String::new();
            loop {
                match chars.next() {
                    None if is_quoted => return Err(malformed()),
                    None => break,
                    Some('\'') if is_quoted => break,
                    Some(blank) if blank.is_ascii_whitespace() && !is_quoted => break,
                    Some('\\') => value.extend(chars.next()),
                    Some(other) => value.push(other),
                }
            }
            self.set(key.trim_ascii(), value, may_be_password)?;
            may_be_password |= key.trim_ascii().ends_with("password");
            text = chars.as_str();
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: String, may_be_password: bool) -> Result<()> {
        let (name, value) = match (key, known(key)) {
            (_, Some((name, _))) => (*name, value),
            ("ssl", _) if value == "true" => ("sslmode", "require".into()),
            ("requiressl", _) => ("sslmode", if value.starts_with('1') { "require" } else { "prefer" }.into()),
            _ if may_be_password || !key.chars().all(|c| c.is_alphanumeric() || c == '_') => {
                return Err(Error::usage("a connection parameter is unknown, or the password is not escaped"));
            }
            _ => return Err(Error::usage(format!("unknown connection parameter {key}"))),
        };
        self.0.insert(name, value);
        Ok(())
    }

    /// An empty value stands for the default.
    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        debug_assert!(known(name).is_some(), "{name} is a parameter");
        self.0.remove(name).filter(|value| !value.is_empty())
    }

    pub(super) fn take_list(&mut self, name: &str) -> Vec<String> {
        self.take(name).map_or_else(Vec::new, |list| list.split(',').map(Into::into).collect())
    }

    /// A whole number, of which zero and less stand for none.
    pub(super) fn take_positive(&mut self, name: &str) -> Result<Option<u32>> {
        let number = self.take(name).map(|text| text.trim().parse::<i32>()).transpose();
        let number = number.map_err(|_| refusal(name, "must be a whole number"))?;
        Ok(number.and_then(|number| number.try_into().ok()).filter(|number| *number > 0))
    }

    pub(super) fn take_choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
        let choice = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&value));
        choice.map(|(_, choice)| Some(*choice)).ok_or_else(|| refusal(name, &format!("must be one of: {}", words())))
    }

    /// Accepts the values that ask for what we do anyway.
    pub(super) fn allow(&mut self, name: &str, values: &[&str]) -> Result<()> {
        self.take_choice(name, &values.iter().map(|value| (*value, ())).collect::<Vec<_>>()).map(drop)
    }

    /// Refuses what nobody has taken, so that no parameter is ever ignored.
    pub(super) fn finish(self) -> Result<()> {
        let left = self.0.iter().find(|(_, value)| !value.is_empty());
        left.map_or(Ok(()), |(name, _)| Err(refusal(name, "is not supported")))
    }
}

pub(super) fn refusal(name: &str, problem: &str) -> Error {
    let variable = known(name).map(|(_, variable)| *variable).filter(|variable| !variable.is_empty());
    let variable = variable.map(|variable| format!(" ({variable})")).unwrap_or_default();
    Error::usage(format!("the connection parameter {name}{variable} {problem}"))
}

fn host_and_port(server: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else { return Ok(server.split_once(':').unwrap_or((server, ""))) };
    match bracketed.split_once(']') {
        Some((address, "")) if !address.is_empty() => Ok((address, "")),
        Some((address, port)) if !address.is_empty() && port.starts_with(':') => Ok((address, &port[1..])),
        _ => Err(malformed_url()),
    }
}

fn decoded(text: &str) -> Result<String> {
    let is_escape = |rest: &str| rest.as_bytes().get(..2).is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit));
    let is_well_formed = text.split('%').skip(1).all(is_escape);
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|text| is_well_formed && !text.contains('\0'));
    decoded.map(Into::into).ok_or_else(malformed_url)
}

fn malformed_url() -> Error {
    Error::usage(
        "the URL is not of the form postgres://user@host:port/database?key=value; within a password or any other part, \
         write @ as %40, / as %2F, = as %3D and % as %25",
    )
}
