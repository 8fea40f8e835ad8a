//! Reading and writing files.

use std::path::Path;
use std::rc::Rc;

use cursorx::expr::ExprKind;
use cursorx::{Context, DataFile, Destination, Export, Expr, FieldSpec, Files, Format, Selection, Value, Verbs};

use super::arguments::Item;
use super::file_options::FileOption;
use super::{Arguments, Method, entities, method};
use crate::Session;
use crate::capture::Capture;
use crate::error::{Fault, Result};
use crate::object::Object;
use crate::rows::{Outcome, Rows};

pub(super) const METHODS: &[Method<Rc<FileName>>] = &[
    method("cursor(F:type:format,…;k:n,s)", "tcbfmqo", |file, args, session| {
        let cursor = file.reader(args, session)?.cursor()?;
        Ok(session.share(cursor))
    }),
    method("import(F:type:format,…;k:n,s)", "tcbfmqo", |file, args, session| {
        let cursor = file.reader(args, session)?.cursor()?;
        session.import(cursor)
    }),
    method("iselect(A or a:b,x;F:type:format,…;s)", "tcbfqoir", iselect),
    method("export(cs,x:F,…;s or K,…)", "tcbaqoz", export),
    method("create(#K,…,F,…)", "y", entities::create),
    method("open()", "", entities::open),
    method("exists()", "", |file, _, session| Ok(Value::Bool(file.open(&session.context).exists()).into())),
];

/// What `file(path:encoding;name=value,…)` gives.
pub(crate) struct FileName {
    pub path: String,
    options: Vec<FileOption>,
}

pub(super) fn file((): (), args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let [item] = args.items(0) else { return Err(args.wrong()) };
    let (path, encoding) = match args.places(item)?[..] {
        [path] => (session.text(path)?, None),
        [path, encoding] => (session.text(path)?, Some(session.text(encoding)?)),
        _ => return Err(args.wrong()),
    };
    let mut options = Vec::from_iter(encoding.map(FileOption::encoding));
    for assignment in args.exprs(1)? {
        let option = FileOption::parse(assignment, session)?;
        if options.iter().any(|earlier| earlier.name() == option.name()) {
            return Err(Fault::usage(format!("the option {} is given twice", option.name())).at(assignment));
        }
        options.push(option);
    }
    Ok(Object::File(Rc::new(FileName { path, options })))
}

impl FileName {
    /// It with the library's defaults, under which text has a header.
    pub fn open(&self, context: &Context) -> DataFile {
        self.options.iter().fold(context.file(&self.path), |file, option| option.for_reading(file))
    }

    fn format(&self, args: Arguments<'_>) -> Format {
        match Format::of(Path::new(&self.path)) {
            Format::Text if args.has('b') => Format::Btx,
            named => named,
        }
    }

    /// Fails on an encoding or an option that means nothing to its format.
    ///
    /// `@t` and `@q` pass, since every format has the names of its fields and keeps their values apart.
    fn check_options(&self, args: Arguments<'_>) -> Result<()> {
        let format = self.format(args);
        let needs = |letter| if "bz".contains(letter) { Format::Btx } else { Format::Text };
        let has_encoding = self.options.iter().any(|option| option.name() == "encoding");
        let needless = match "bzcf".chars().find(|letter| args.has(*letter) && needs(*letter) != format) {
            Some(letter) => format!("@{letter} is for {}", if needs(letter) == Format::Btx { "a btx" } else { "text" }),
            None if has_encoding && !matches!(format, Format::Text | Format::JsonLines) => {
                "an encoding is for text".into()
            }
            None => return Ok(()),
        };
        Err(self.other_format(&needless))
    }

    fn other_format(&self, needless: &str) -> Fault {
        Fault::usage(format!("{needless}, and the name {} picks another format: leave it out", self.path))
    }

    /// The separator `s` of a call, which only text has.
    fn separator(&self, separator: &Expr, args: Arguments<'_>, session: &mut Session) -> Result<String> {
        match session.text(separator)? {
            _ if self.format(args) != Format::Text => Err(self.other_format("a separator is for text").at(separator)),
            other if args.has('c') && other != "," => {
                Err(Fault::usage("@c stands for commas: give either it or a separator").at(separator))
            }
            separator => Ok(separator),
        }
    }

    /// It as the call's options and list of `fields` say.
    fn open_as(&self, fields: &[Item], args: Arguments<'_>, session: &mut Session) -> Result<DataFile> {
        self.check_options(args)?;
        let fields = fields.iter().map(|item| field_spec(item, args, session)).collect::<Result<Vec<_>>>()?;
        let file = self.open(&session.context).fields(fields);
        let file = if args.has('b') { file.format(self.format(args)) } else { file };
        let file = file.header(args.has('t')).csv(args.has('c'));
        Ok(if args.has('f') { file.all_text() } else { file })
    }

    /// It as `F:type:format,…;k:n,s` says.
    fn reader(&self, args: Arguments<'_>, session: &mut Session) -> Result<DataFile> {
        let mut file = self.open_as(args.items(0), args, session)?;
        let (part, rest) = args.items(1).split_at(args.items(1).len().min(1));
        if let Some((k, n)) = segment(part, args, session)? {
            file = file.segment(k, n);
        }
        match rest {
            [] => Ok(file),
            [separator] => Ok(file.separator(self.separator(args.single(separator)?, args, session)?)),
            _ => Err(args.wrong()),
        }
    }
}

/// `F:type:format`.
fn field_spec(item: &Item, args: Arguments<'_>, session: &mut Session) -> Result<FieldSpec> {
    let places = args.places(item)?;
    let (field, declared) = places.split_first().filter(|(_, rest)| rest.len() <= 2).ok_or_else(|| args.wrong())?;
    let mut spec = match field.kind {
        ExprKind::Star => FieldSpec::rest(),
        ExprKind::Position(position) => FieldSpec::at(position),
        _ => FieldSpec::named(args.field_name(field)?),
    };
    if let Some(name) = declared.first() {
        spec = spec.typed(args.field_name(name)?.parse().map_err(|error| Fault::from(error).at(name))?);
    }
    declared.get(1).map_or(Ok(spec.clone()), |format| Ok(spec.format(session.value(format)?.to_string())))
}

/// `k:n`. Under `@m` a lone n asks for so many threads, which the job's settings decide instead.
pub(super) fn segment(items: &[Item], args: Arguments<'_>, session: &mut Session) -> Result<Option<(u64, u64)>> {
    let [item] = items else { return if items.is_empty() { Ok(None) } else { Err(args.wrong()) } };
    match &item[..] {
        [None] => Ok(None),
        [Some(ways)] if args.has('m') => session.count(ways).map(|_| None),
        [Some(k), Some(n)] => match (session.count(k)? as u64, session.count(n)? as u64) {
            (k, n) if (1..=n).contains(&k) => Ok(Some((k, n))),
            (k, n) => Err(Fault::usage(format!("there is no segment {k} of {n}: k runs from 1 to n"))),
        },
        _ => Err(args.wrong()),
    }
}

fn iselect(file: Rc<FileName>, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let [wanted, key] = args.items(0) else { return Err(args.wrong()) };
    let selection = match &wanted[..] {
        [Some(values)] => Selection::List(session.evaluate(values)?.to_values()?),
        [low, high] => {
            let mut end = |end: &Option<Expr>| end.as_ref().map(|end| session.value(end)).transpose();
            Selection::Range(end(low)?, end(high)?)
        }
        _ => return Err(args.wrong()),
    };
    let mut reader = file.open_as(args.items(1), args, session)?;
    if let Some(separator) = args.optional(2)? {
        reader = reader.separator(file.separator(separator, args, session)?);
    }
    Ok(session.share(reader.iselect(selection, args.single(key)?)?))
}

fn export(file: Rc<FileName>, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let (source, fields) = args.items(0).split_first().ok_or_else(|| args.wrong())?;
    let source = args.single(source)?;
    let mut rows = match session.evaluate(source)? {
        // `fetch` gives null for no rows, and there is nothing to add.
        nothing if nothing.is_null() && args.has('a') => return Ok(nothing),
        nothing if nothing.is_null() => {
            let advice = "null has no fields to write: export the cursor itself, which keeps them when it has no rows";
            return Err(Fault::usage(advice).at(source));
        }
        object => Rows::of(&object, &session.context).map_err(|fault| fault.at(source))?,
    };
    if !fields.is_empty() {
        let mut row = Capture::new(session, &rows);
        let fields = row.fields(args.fields_of(fields)?)?;
        rows = row.attach_rows(rows, |rows| rows.project(fields))?;
    }
    if let Outcome::Later(_, pending) = rows.export(destination(&file, args, session)?)? {
        session.exports.push((session.running, pending));
    }
    Ok(Object::NULL)
}

fn destination(file: &FileName, args: Arguments<'_>, session: &mut Session) -> Result<Destination> {
    file.check_options(args)?;
    let format = file.format(args);
    let to = file
        .options
        .iter()
        .try_fold(Destination::new(&file.path).format(format), |to, option| option.for_writing(to))?;
    let to = if args.has('a') { to.append() } else { to };
    if format != Format::Text {
        return Ok(to.ordered_by(args.exprs(1)?)?);
    }
    let separator = args.optional(1)?.map(|separator| file.separator(separator, args, session)).transpose()?;
    Ok(to.header(args.has('t')).separator(separator.unwrap_or_else(|| if args.has('c') { "," } else { "\t" }.into())))
}
