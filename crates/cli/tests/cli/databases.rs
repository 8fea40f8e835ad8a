//! What a database needs of the process: its variables, its messages and Ctrl-C.
//!
//! The ignored tests need the servers that `.ci/postgres.sh` starts.

use crate::Shell;

/// The start of a command that reaches the test server through variables alone.
fn with_server() -> String {
    let port = std::env::var("CURSORX_TEST_POSTGRES_PORT").expect("start_postgres has run");
    format!("export HOME=$PWD PGHOSTADDR=127.0.0.1 PGHOST=localhost PGPORT={port} PGUSER=postgres PGDATABASE=postgres;")
}

fn query(sql: &str) -> String {
    format!(r#"cursorx eval 'db.query@1("{sql} as x").x' --db db=postgres://"#)
}

#[test]
fn no_message_shows_a_password() {
    for location in [
        "postgres://me:hunter2@%2Fnonexistent/db",
        "postgres:/me:hunter2@%2Fnonexistent/db",
        "me:hunter2@%2Fnonexistent/db",
        "host=/nonexistent password = hunter2",
    ] {
        for command in [
            format!(r#"cursorx eval 'db.query("select 1")' --db 'db={location}'"#),
            format!("cursorx eval 1 --db db '{location}'"),
            format!("cursorx '{location}'"),
            format!("cursorx info '{location}'"),
            format!("cursorx run '{location}'"),
            format!("cursorx run - <<< '$({location})select 1'"),
            format!(r#"cursorx eval 'connect("{location}").query@1("select 1")'"#),
            format!(r#"cursorx eval 'conect("{location}")'"#),
            format!(r#"cursorx eval 'connect("{location}'"#),
            format!(r#"cursorx eval '"{location}"-1'"#),
            format!(r#"cursorx eval 'file("{location}").import()'"#),
        ] {
            let ran = Shell::new().run(&command);
            assert!(ran.status != 0 && !ran.err.contains("hunter2"), "{command}: {ran:?}");
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn libpqs_variables_are_honoured() {
    let run = |variable: &str, sql| Shell::new().run(&format!("{} {variable} {}", with_server(), query(sql)));
    assert_eq!(run("PGDATABASE=template1", "select current_database()").out, "template1\n");
    assert_eq!(run("PGOPTIONS='-c search_path=pg_catalog'", "select current_schema").out, "pg_catalog\n");
    assert_eq!(run("PGTZ=Asia/Tokyo", "select to_timestamp(0)::text").out, "1970-01-01 09:00:00+09\n");
    assert_eq!(run("PGUSER=by_scram PGPASSWORD=hunter2:@", "select user").out, "by_scram\n");
    for variable in ["PGSSLMODE=verify-full", "PGSSLROOTCERT=system"] {
        assert!(run(variable, "select 1").err.contains("certificate"), "{variable}");
    }
    assert!(run("PGSERVICE=shop", "select 1").err.contains("PGSERVICE"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn libpqs_files_are_read_from_home() {
    let shell = Shell::new();
    let home = std::env::var("CURSORX_TEST_POSTGRES_HOME").unwrap();
    shell.output_of(&format!("mkdir .postgresql; cp {home}/self-signed.crt .postgresql/root.crt"));
    shell.output_of(r"printf '%s\n' 'other:*:*:*:wrong' 'localhost:*:postgres:by_scram:hunter2\:@' > .pgpass");
    let log_in = format!("{} PGSSLMODE=verify-full PGUSER=by_scram {}", with_server(), query("select user"));
    assert!(shell.run(&format!("chmod 644 .pgpass; {log_in}")).err.contains("0600"));
    assert_eq!(shell.output_of(&format!("chmod 600 .pgpass; {log_in}")), "by_scram\n");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn ctrl_c_and_close_cancel_the_query() {
    let await_sessions = r#"await() {
        for _ in $(seq 300); do
            [ "$(psql -XAtc "select count(*) from pg_stat_activity where application_name = 'stopped' and $1")" = $2 ] && return
            sleep 0.1
        done
        exit 1
    };"#;
    // The script goes on to wait for its input, so nothing but the signal or the call ends the query.
    let slow = r#"db.cursor("select i, pg_sleep(600 * (i / 20000)) from generate_series(1, 20000) i")"#;
    let start = |then: &str| {
        format!(
            r#"{} {await_sessions} mkfifo input; exec 3<> input; printf '%s\n' '={slow}' '=({then})' '=file("-").import()' > s.spl
            PGAPPNAME=stopped cursorx run s.spl --db db=postgres:// < input 3>&- &
            await "wait_event = 'PgSleep'" 1;"#,
            with_server()
        )
    };
    Shell::new().output_of(&format!("{} kill -INT $!; await true 0", start("1")));
    let closing = start(r#"file("gate").import(),A1.close()"#).replace("mkfifo input", "mkfifo input gate");
    Shell::new().output_of(&format!("{closing} echo 1 > gate; await true 0; kill $!"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_late_fraction_does_not_fail_a_printing_job() {
    let sql = "select case when i < 50000 then i else 0.5 end as x from generate_series(1, 50000) i";
    let print = format!(r#"{} cursorx eval 'db.cursor("{sql}")' --db db=postgres://"#, with_server());
    assert_eq!(
        Shell::new().output_of(&format!("{print} | awk '{{ sum += $1 }} END {{ print NR, $1, sum - 1249975000 }}'")),
        "50001 0.5 0.5\n"
    );
}
