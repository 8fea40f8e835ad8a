//! Finding a server that will have us: hosts in turn, with TLS or without, and then the password.

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{self, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use socket2::SockAddr;

use super::certificate::end_point_hash;
use super::connection::Connection;
use super::failure::{Failure, Outcome};
use super::passfile;
use super::settings::{ChannelBinding, Host, Settings, Sink};
use super::socket::{Patience, Plain, Stream, resolve};
use super::tls::Mode;
use crate::watch::Watch;

/// The SQLSTATE of a server that is starting or stopping.
const CANNOT_CONNECT_NOW: &str = "57P03";

/// The class of SQLSTATEs for a failed login, and the one that says less than a wrong password does.
const NOT_AUTHORIZED: &str = "28";
const NO_RULE_ADMITS: &str = "28000";

/// One address of one host.
pub(super) struct Server {
    settings: Arc<Settings>,
    host: Host,
    address: SockAddr,
}

/// Connects to the first host that answers and is of the kind asked for. One that refuses us ends the search.
pub(super) fn connect(settings: &Arc<Settings>, watch: &Watch) -> Outcome<Connection> {
    let targets = match settings.target {
        Sink::PreferStandby => vec![Sink::Standby, Sink::Any],
        target => vec![target],
    };
    let mut hosts = settings.hosts.clone();
    if settings.shuffles_hosts {
        fastrand::shuffle(&mut hosts);
    }
    let mut problems = Vec::new();
    for (target, host) in targets.iter().flat_map(|target| hosts.iter().map(move |host| (*target, host))) {
        let place = host
            .socket()
            .map_or_else(|| format!("{} port {}", host.identity(), host.port), |path| path.display().to_string());
        let mut note = |failure: Failure| match failure {
            Failure::Ours(_) => Err(failure),
            Failure::Refused { .. } if !failure.has_code(CANNOT_CONNECT_NOW) => Err(failure),
            _ => {
                problems.push(format!("{place}: {failure}"));
                Ok(())
            }
        };
        let addresses = resolve(host, &Patience::new(Some(watch), settings.connect_timeout));
        let mut addresses = addresses.or_else(|error| note(error.into()).map(|()| Vec::new()))?;
        if settings.shuffles_hosts {
            fastrand::shuffle(&mut addresses);
        }
        for address in addresses {
            let server = Arc::new(Server { settings: settings.clone(), host: host.clone(), address });
            match server.connect(watch).and_then(|connection| of_kind(connection, target)) {
                Ok(connection) => return Ok(connection),
                Err(failure) => note(failure)?,
            }
        }
    }
    problems.dedup();
    Err(Failure::fatal(format!("cannot connect to {}", problems.join("; "))))
}

fn of_kind(mut connection: Connection, target: Sink) -> Outcome<Connection> {
    let (question, answer) = match target {
        Sink::Any | Sink::PreferStandby => return Ok(connection),
        Sink::ReadWrite => ("show transaction_read_only", "off"),
        Sink::ReadOnly => ("show transaction_read_only", "on"),
        Sink::Primary => ("select pg_catalog.pg_is_in_recovery()", "f"),
        Sink::Standby => ("select pg_catalog.pg_is_in_recovery()", "t"),
    };
    if connection.run(question)? == [answer] {
        return Ok(connection);
    }
    Err(io::Error::other("it is not of the kind that target_session_attrs asks for").into())
}

impl Server {
    pub(super) fn connect(self: &Arc<Self>, watch: &Watch) -> Outcome<Connection> {
        let mode = if self.address.is_unix() { Mode::Disable } else { self.settings.tls.mode };
        let patience = Patience::new(Some(watch), self.settings.connect_timeout);
        let lacks_tls = Cell::new(false);
        let attempt = |asks_for_tls| {
            let stream = self.stream(asks_for_tls, mode >= Mode::Require, patience.clone())?;
            lacks_tls.set(asks_for_tls && stream.certificate().is_none());
            let mut connection = Connection::new(self.clone(), stream);
            self.log_in(&mut connection)?;
            connection.stream.set_patience(Patience::new(Some(watch), None));
            Ok(connection)
        };
        // The server's rules may admit only the other kind of connection, and its TLS may be too old for us.
        let may_retry = |failure: &Failure| match failure {
            Failure::Refused { .. } => failure.has_code(NOT_AUTHORIZED) && !lacks_tls.get(),
            Failure::Broken(error) => match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(_)) | None => false,
                Some(_) => !self.settings.tls.has_roots(),
            },
            Failure::Ours(_) => false,
        };
        match attempt(mode >= Mode::Prefer) {
            Err(failure) if matches!(mode, Mode::Allow | Mode::Prefer) && may_retry(&failure) => {
                attempt(mode == Mode::Allow)
                    .map_err(|second| if second.has_code(NO_RULE_ADMITS) { failure } else { second })
            }
            outcome => outcome,
        }
    }

    pub(super) fn stream(&self, asks_for_tls: bool, needs_tls: bool, patience: Patience) -> Outcome<Stream> {
        let mut plain = Plain::connect(&self.address, &self.settings, patience)?;
        let tls = &self.settings.tls;
        if asks_for_tls && (tls.is_direct || plain.offers_tls()?) {
            plain.encrypt(tls.client(&self.host)?)
        } else if asks_for_tls && needs_tls {
            Err(io::Error::other("the server does not speak TLS, which sslmode asks for").into())
        } else {
            Ok(Stream::Plain(plain))
        }
    }

    fn log_in(&self, connection: &mut Connection) -> Outcome<()> {
        let Settings { user, database, session, channel_binding, .. } = &*self.settings;
        let session = session.iter().map(|(name, value)| (*name, value.as_str()));
        let parameters = [("user", user.as_str()), ("database", database)].into_iter().chain(session);
        connection.send(|out| frontend::startup_message(parameters, out))?;
        match connection.answer()? {
            Message::AuthenticationSasl(offer) => {
                let offers_binding = offer.mechanisms().any(|name| Ok(name == SCRAM_SHA_256_PLUS))?;
                self.scram(connection, offers_binding)?;
            }
            _ if *channel_binding == ChannelBinding::Require => return Err(unbound()),
            Message::AuthenticationOk => return await_ready(connection),
            Message::AuthenticationCleartextPassword => {
                let password = self.password()?;
                connection.send(|out| frontend::password_message(password.as_bytes(), out))?;
            }
            Message::AuthenticationMd5Password(challenge) => {
                let hash = md5_hash(user.as_bytes(), self.password()?.as_bytes(), challenge.salt());
                connection.send(|out| frontend::password_message(hash.as_bytes(), out))?;
            }
            _ => return Err(Failure::fatal("the server asks for GSSAPI or the like, which is not supported")),
        }
        let Message::AuthenticationOk = connection.answer()? else { return Err(Failure::unexpected()) };
        await_ready(connection)
    }

    fn scram(&self, connection: &mut Connection, offers_binding: bool) -> Outcome<()> {
        let wish = self.settings.channel_binding;
        let hash = connection.stream.certificate().and_then(end_point_hash).filter(|_| wish != ChannelBinding::Disable);
        let (mechanism, binding) = match hash {
            Some(hash) if offers_binding => (SCRAM_SHA_256_PLUS, sasl::ChannelBinding::tls_server_end_point(hash)),
            _ if wish == ChannelBinding::Require => return Err(unbound()),
            Some(_) => (SCRAM_SHA_256, sasl::ChannelBinding::unrequested()),
            None => (SCRAM_SHA_256, sasl::ChannelBinding::unsupported()),
        };
        let mut scram = ScramSha256::new(self.password()?.as_bytes(), binding);
        connection.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out))?;
        let Message::AuthenticationSaslContinue(challenge) = connection.answer()? else {
            return Err(Failure::unexpected());
        };
        scram.update(challenge.data())?;
        connection.send(|out| frontend::sasl_response(scram.message(), out))?;
        let Message::AuthenticationSaslFinal(proof) = connection.answer()? else { return Err(Failure::unexpected()) };
        Ok(scram.finish(proof.data())?)
    }

    fn password(&self) -> Outcome<String> {
        let Settings { password, passfile, database, user, .. } = &*self.settings;
        let password = match (password, passfile) {
            (None, Some(path)) => {
                passfile::find(path, [&self.host.identity(), &self.host.port.to_string(), database, user])?
            }
            (password, _) => password.clone(),
        };
        password.ok_or_else(|| Failure::fatal("the server asks for a password: give it in PGPASSWORD or ~/.pgpass"))
    }
}

fn await_ready(connection: &mut Connection) -> Outcome<()> {
    let Message::ReadyForQuery(_) = connection.answer()? else { return Err(Failure::unexpected()) };
    Ok(())
}

fn unbound() -> Failure {
    Failure::fatal("channel_binding=require needs TLS and a server that asks for a SCRAM password")
}
