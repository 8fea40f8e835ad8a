//! Making channels, feeding them and asking for their results.

use cursorx::{Channel, Cursor, Flow, Tappable};

use super::{Arguments, Method, method};
use crate::Session;
use crate::error::Result;
use crate::object::Object;
use crate::rows::Rows;
use crate::shared::SharedChannel;

pub(super) const METHODS: &[Method<SharedChannel>] = &[
    method("result()", "", |channel, _, session| channel.result(|rows| session.share(rows))),
    method("fetch()", "", |channel, _, _| {
        Ok(Rows::Channel(channel).finish_with(Cursor::collect)?.into_object(Into::into))
    }),
    method("push(ch,…)", "", |channel, args, session| push(Object::Channel(channel), args, session)),
];

pub(super) fn channel((): (), args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let channel = Channel::new(&session.context);
    if let Some(source) = args.optional(0)? {
        feed(&session.evaluate(source)?, &channel).map_err(|fault| fault.at(source))?;
    }
    Ok(Object::Channel(SharedChannel::new(channel)))
}

pub(super) fn push(source: Object, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    for target in args.some_exprs(0)? {
        match session.evaluate(target)? {
            Object::Channel(target) => feed(&source, &target.channel)?,
            other => return Err(other.is_not("a channel").at(target)),
        }
    }
    Ok(source)
}

fn feed(source: &Object, channel: &Channel) -> Result<()> {
    match source {
        Object::Cursor(cursor) => Ok(cursor.extend(|cursor| cursor.push(channel))?),
        Object::Channel(source) => Ok(source.channel.clone().push(channel)?),
        _ => Err(source.is_not("a cursor or a channel")),
    }
}
