//! Any text as a script: it ends in an answer or an error, and stops when it is cancelled.

#![no_main]

use std::sync::mpsc;
use std::time::Duration;

use cursorx_script::{Answer, Error, Script, Session};

/// A script that has one of these could reach a file or a database, so it is only parsed.
const OUTWARD: [&str; 5] = ["file", "split", "connect", "query", "$"];

const DEADLINE: Duration = Duration::from_millis(100);

/// Gives the cell A1 a table, so that a short input reaches the verbs.
const FIRST_ROW: &str = "=T=create(#k,s,x).record([1,\"a\",2.5,2,\"b\",null,3,\"a\",-1])\n";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let runs = !OUTWARD.iter().any(|word| text.contains(word));
    let outcome = Script::parse(text)
        .and_then(|_| Script::parse(&format!("{FIRST_ROW}{text}")))
        .and_then(|script| if runs { run(&script) } else { Ok(()) });
    if let Some(excerpt) = outcome.as_ref().err().and_then(Error::excerpt) {
        assert!(excerpt.text.get(excerpt.range.clone()).is_some(), "the fault lies outside its cell");
    }
});

fn run(script: &Script) -> Result<(), Error> {
    let refuse = |_, _: &_| Err(std::io::ErrorKind::PermissionDenied.into());
    let job = &cursorx_fuzz::job().on_io(refuse).build().unwrap();
    std::thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || ended.recv_timeout(DEADLINE).map_err(|_| job.cancel()));
        Session::new(job).run(script, |answer| match answer {
            Answer::Cursor { cursor, .. } => cursor.collect().map(drop),
            Answer::Value(_) | Answer::Table(_) => Ok(()),
        })
    })
}
