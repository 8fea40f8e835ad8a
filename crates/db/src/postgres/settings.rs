//! What the connection parameters mean, with libpq's defaults.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cursorx_core::{Error, Result};
use socket2::TcpKeepalive;

use super::conninfo::{Environment, Parameters, refusal};
use super::tls::Tls;

const DEFAULT_PORT: u16 = 5432;

/// Where packaged servers put their sockets, and where one built from source does.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// Variables that set a session's defaults.
const SESSION_VARIABLES: [(&str, &str); 3] = [("datestyle", "PGDATESTYLE"), ("timezone", "PGTZ"), ("geqo", "PGGEQO")];

pub(super) struct Settings {
    /// Tried in turn.
    pub hosts: Vec<Host>,
    pub shuffles_hosts: bool,
    pub target: Sink,
    pub user: String,
    pub database: String,
    pub password: Option<String>,
    pub passfile: Option<PathBuf>,
    /// The startup message's other parameters.
    pub session: Vec<(&'static str, String)>,
    /// For each address, from the first packet until the server is ready.
    pub connect_timeout: Option<Duration>,
    pub keepalive: Option<TcpKeepalive>,
    pub tcp_user_timeout: Option<Duration>,
    pub channel_binding: ChannelBinding,
    pub tls: Tls,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Host {
    /// A name, an address or a socket's folder. It is empty if there is only an `address`.
    pub name: String,
    /// Where to connect, in place of what `name` resolves to.
    pub address: Option<IpAddr>,
    pub port: u16,
}

/// The kind of server that will do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sink {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ChannelBinding {
    Disable,
    Prefer,
    Require,
}

impl Settings {
    pub(super) fn new(location: &str, environment: Environment<'_>) -> Result<Self> {
        let mut given = Parameters::parse(location, environment)?;
        let home = environment("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        let user = given.take("user").or_else(|| whoami::username().ok());
        let user = user.ok_or_else(|| refusal("user", "is needed, since this account has no name"))?;
        let targets = [
            ("any", Sink::Any),
            ("read-write", Sink::ReadWrite),
            ("read-only", Sink::ReadOnly),
            ("primary", Sink::Primary),
            ("standby", Sink::Standby),
            ("prefer-standby", Sink::PreferStandby),
        ];
        let bindings = [
            ("disable", ChannelBinding::Disable),
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
        ];
        let settings = Self {
            hosts: hosts(&mut given)?,
            shuffles_hosts: given.take_choice("load_balance_hosts", &[("disable", false), ("random", true)])?
                == Some(true),
            target: given.take_choice("target_session_attrs", &targets)?.unwrap_or(Sink::Any),
            database: given.take("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: given.take("password"),
            passfile: given.take("passfile").map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(".pgpass"))),
            session: session(&mut given, environment)?,
            connect_timeout: given.take_positive("connect_timeout")?.map(seconds),
            keepalive: keepalive(&mut given)?,
            tcp_user_timeout: given.take_positive("tcp_user_timeout")?.map(|ms| Duration::from_millis(ms.into())),
            channel_binding: given.take_choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer),
            tls: Tls::new(&mut given, home.as_deref())?,
        };
        given.allow("gssencmode", &["disable", "prefer"])?;
        given.allow("gssdelegation", &["0"])?;
        given.allow("min_protocol_version", &["3.0"])?;
        given.allow("max_protocol_version", &["3.0", "3.2", "latest"])?;
        given.allow("replication", &["0", "false", "off", "no"])?;
        given.finish()?;
        Ok(settings)
    }
}

impl Host {
    /// The path of its Unix socket, if that is what it names.
    pub(super) fn socket(&self) -> Option<PathBuf> {
        let is_folder = self.address.is_none() && self.name.starts_with('/');
        is_folder.then(|| Path::new(&self.name).join(format!(".s.PGSQL.{}", self.port)))
    }

    /// What a certificate or a line of the password file is for.
    pub(super) fn identity(&self) -> String {
        match self.address {
            Some(address) if self.name.is_empty() => address.to_string(),
            _ if self.name == default_socket_folder() => "localhost".into(),
            _ => self.name.clone(),
        }
    }
}

fn default_socket_folder() -> &'static str {
    let [packaged, built] = SOCKET_FOLDERS;
    match () {
        () if !cfg!(unix) => "localhost",
        () if Path::new(packaged).is_dir() => packaged,
        () => built,
    }
}

fn hosts(given: &mut Parameters) -> Result<Vec<Host>> {
    let names = given.take_list("host");
    let addresses = given.take_list("hostaddr");
    let ports = given.take_list("port");
    let count = names.len().max(addresses.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
        return Err(refusal("hostaddr", "must have one address for each host"));
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err(refusal("port", "must be one port, or one for each host"));
    }
    let item = |list: &[String], index: usize| list.get(index).filter(|item| !item.is_empty()).cloned();
    let host = |index| {
        let address = item(&addresses, index).map(|address| address.parse()).transpose();
        let address = address.map_err(|_| refusal("hostaddr", "must be a numeric address"))?;
        let port = item(&ports, if ports.len() == 1 { 0 } else { index });
        let port = port.map_or(Some(DEFAULT_PORT), |port| port.trim().parse().ok().filter(|port| *port > 0));
        let port = port.ok_or_else(|| refusal("port", "must be a number from 1 to 65535"))?;
        let name = item(&names, index).or_else(|| address.is_none().then(|| default_socket_folder().into()));
        if name.as_ref().is_some_and(|name| name.starts_with('@')) {
            return Err(refusal("host", "names an abstract socket, which is not supported"));
        }
        Ok::<_, Error>(Host { name: name.unwrap_or_default(), address, port })
    };
    (0..count).map(host).collect()
}

fn session(given: &mut Parameters, environment: Environment<'_>) -> Result<Vec<(&'static str, String)>> {
    given.allow("client_encoding", &["UTF8", "UTF-8", "unicode", "auto"])?;
    let fallback = given.take("fallback_application_name").unwrap_or_else(|| "cursorx".into());
    let application = given.take("application_name").unwrap_or(fallback);
    let mut session = vec![("client_encoding", "UTF8".into()), ("application_name", application)];
    session.extend(given.take("options").map(|options| ("options", options)));
    for (name, variable) in SESSION_VARIABLES {
        let value = environment(variable).filter(|value| !value.is_empty() && !value.eq_ignore_ascii_case("default"));
        session.extend(value.map(|value| (name, value)));
    }
    Ok(session)
}

fn keepalive(given: &mut Parameters) -> Result<Option<TcpKeepalive>> {
    let mut keepalive = TcpKeepalive::new();
    if let Some(idle) = given.take_positive("keepalives_idle")? {
        keepalive = keepalive.with_time(seconds(idle));
    }
    if let Some(interval) = given.take_positive("keepalives_interval")? {
        keepalive = keepalive.with_interval(seconds(interval));
    }
    if let Some(count) = given.take_positive("keepalives_count")? {
        keepalive = keepalive.with_retries(count);
    }
    let is_on = given.take_choice("keepalives", &[("0", false), ("1", true)])?.unwrap_or(true);
    Ok(is_on.then_some(keepalive))
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(location: &str, variables: &[(&str, &str)]) -> Result<Settings> {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        Settings::new(location, &|name| if name == "HOME" { Some("/nonexistent".into()) } else { variable(name) })
    }

    fn summary(location: &str, variables: &[(&str, &str)]) -> String {
        let Settings { hosts, user, password, database, .. } = settings(location, variables).unwrap();
        let hosts: Vec<_> = hosts.iter().map(|host| format!("{}:{}", host.identity(), host.port)).collect();
        format!("{user}|{}|{}|{database}", password.unwrap_or_default(), hosts.join(","))
    }

    #[test]
    fn urls_and_pairs_read_as_in_libpq() {
        for (location, expected) in [
            ("postgres://me@", "me||localhost:5432|me"),
            ("postgresql://me:a?b%40+@h:1/d%20b", "me|a?b@+|h:1|d b"),
            ("postgres://me@a,[::1]:2,%2Frun/d", "me||a:5432,::1:2,/run:5432|d"),
            ("postgres://me@h:1/d?port=2&host=i&dbname=e&user=you@x", "you@x||i:2|e"),
            ("postgres:///?user=me&hostaddr=127.0.0.1,127.0.0.2&port=7", "me||127.0.0.1:7,127.0.0.2:7|me"),
            (r" host = h user=me password='a \'b' dbname=c\ d ", "me|a 'b|h:5432|c d"),
        ] {
            assert_eq!(summary(location, &[]), expected);
        }
    }

    #[test]
    fn variables_fill_in_only_what_is_left_out() {
        let variables = [("PGHOST", "e"), ("PGPORT", "9"), ("PGUSER", "u"), ("PGPASSWORD", "p"), ("PGDATABASE", "d")];
        assert_eq!(summary("postgres://", &variables), "u|p|e:9|d");
        assert_eq!(summary("postgres://me@h/x", &variables), "me|p|h:9|x");
        assert_eq!(summary("port=1 dbname=''", &variables), "u|p|e:1|u");
    }

    #[test]
    fn what_is_not_honoured_is_refused_by_name() {
        let refused = |location: &str, variables| settings(location, variables).err().unwrap().to_string();
        for pair in [
            "service=x",
            "sslcrl=x",
            "requirepeer=x",
            "require_auth=md5",
            "gssencmode=require",
            "client_encoding=LATIN1",
            "sslmode=verify",
            "sslmod=require",
            "connect_timeout=soon",
            "port=1,2",
            "hostaddr=name",
        ] {
            let message = refused(&format!("host=h {pair}"), &[]);
            assert!(message.contains(pair.split_once('=').unwrap().0), "{message}");
        }
        assert!(refused("host=h", &[("PGSERVICE", "x")]).contains("PGSERVICE"));
        assert!(refused("host=h sslrootcert=system sslmode=require", &[]).contains("verify-full"));
    }
}
