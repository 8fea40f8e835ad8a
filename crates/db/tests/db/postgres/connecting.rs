//! Connection parameters, passwords and certificates.

use std::net::TcpListener;

use cursorx_core::Result;
use cursorx_db::Database;

use super::{home, port, rows, server_with};

const ENCRYPTED: &str = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";

fn is_encrypted(pairs: &str) -> Result<bool> {
    Ok(rows(&server_with(pairs), ENCRYPTED, &[])? == "true")
}

#[track_caller]
fn refused(pairs: &str) -> String {
    is_encrypted(pairs).unwrap_err().to_string()
}

#[test]
fn no_message_shows_a_password() {
    for location in [
        "postgres://me:hunter2@localhost:port/db",
        "postgres://me:a?hunter2=b",
        "postgres://me:hunter2/db",
        "postgres://me:1/hunter2@localhost/db",
        "postgres://me:1/?hunter2=@localhost/db",
        "postgres://me:a@hunter2@localhost/db",
        "postgres://me:hunter2%@localhost/db",
        "postgres://localhost?password=a&hunter2=b",
        "postgres:/me:hunter2@localhost/db",
        "me:hunter2@localhost/db",
        "mysql://me:hunter2@localhost",
        "host=localhost password=a hunter2=b",
        "host=localhost password='hunter2",
        "hots=localhost password = hunter2",
    ] {
        let error = Database::open(&crate::job(), location).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn the_timeout_covers_the_handshake() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for mode in ["disable", "require"] {
        let url = format!("postgres://me@{}/db?connect_timeout=1&sslmode={mode}", silent.local_addr().unwrap());
        let error = rows(&Database::open(&crate::job(), &url).unwrap(), "select 1", &[]).unwrap_err();
        assert!(error.to_string().contains("connect_timeout"), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn urls_take_libpqs_parameters() {
    let port = port();
    for url in [
        format!("postgres://postgres@127.0.0.1/template1?port={port}&client_encoding=UTF8"),
        format!("postgresql:///?hostaddr=127.0.0.1&port={port}&user=postgres&dbname=template1"),
        format!("postgres://postgres@{}:{port}/template1?sslmode=require", home().replace('/', "%2F")),
        format!("postgres://postgres@%2Fnonexistent:{port},127.0.0.1:{port}/template1?target_session_attrs=primary"),
        format!("postgres://postgres@127.0.0.1:{port}/template1?target_session_attrs=prefer-standby&keepalives_idle=9"),
    ] {
        let database = Database::open(&crate::job(), &url).unwrap();
        assert_eq!(rows(&database, "select current_database()", &[]).unwrap(), "template1", "{url}");
    }
    assert!(refused("target_session_attrs=standby").contains("target_session_attrs"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_sslmode_encrypts_as_in_libpq() {
    for (pairs, expected) in [
        ("sslmode=disable", false),
        ("sslmode=allow", false),
        ("sslmode=allow user=only_tls", true),
        ("", true),
        ("sslmode=prefer user=only_plain", false),
        ("sslmode=require", true),
        ("sslmode=require ssl_max_protocol_version=TLSv1.2", true),
    ] {
        assert_eq!(is_encrypted(pairs).unwrap(), expected, "{pairs}");
    }
    assert!(refused("sslmode=require user=only_plain").contains("pg_hba.conf"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_manuals_certificates_are_verified() {
    let home = home();
    for (port, root) in [(port(), "self-signed"), (port() + 1, "root")] {
        for version in ["TLSv1.2", "TLSv1.3"] {
            let server = format!("port={port} hostaddr=127.0.0.1 ssl_max_protocol_version={version}");
            let trusting = format!("{server} sslrootcert={home}/{root}.crt");
            assert!(is_encrypted(&format!("{server} sslmode=require")).unwrap());
            assert!(is_encrypted(&format!("{trusting} sslmode=verify-full host=localhost")).unwrap());
            assert!(is_encrypted(&format!("{trusting} sslmode=verify-ca host=other")).unwrap());
            for pairs in [
                format!("{trusting} sslmode=verify-full host=other"),
                format!("{server} host=localhost sslmode=verify-full"),
                format!("{server} host=localhost sslrootcert=system"),
                format!("{server} sslmode=verify-ca sslrootcert={home}/other-root.crt"),
                format!("{server} sslmode=prefer sslrootcert={home}/other-root.crt"),
            ] {
                assert!(refused(&pairs).contains("certificate"), "{pairs}");
            }
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_way_to_log_in_works() {
    for user in ["by_scram", "by_md5", "by_password"] {
        for mode in ["disable", "prefer"] {
            assert!(is_encrypted(&format!("user={user} sslmode={mode} password=hunter2:@")).is_ok(), "{user}");
            let message = refused(&format!("user={user} sslmode={mode} password=hunter2"));
            assert!(message.contains("password authentication failed") && !message.contains("hunter2"), "{message}");
        }
    }
    assert!(is_encrypted("user=by_scram password=hunter2:@ channel_binding=require").unwrap());
    for pairs in ["user=by_password", "user=by_scram sslmode=disable", "user=postgres"] {
        assert!(refused(&format!("{pairs} password=hunter2:@ channel_binding=require")).contains("channel_binding"));
    }
    assert!(is_encrypted(&format!("user=by_cert sslcert={0}/client.crt sslkey={0}/client.key", home())).unwrap());
    assert!(refused("user=by_cert").contains("certificate"));
}
