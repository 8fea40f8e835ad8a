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
    method("exists()", "", |file, _, session| Ok(Value::Bool(file.open(&session.context).try_exists()?).into())),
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
        self.with_options(context.file(&self.path))
    }

    fn with_options(&self, file: DataFile) -> DataFile {
        self.options.iter().fold(file, |file, option| option.for_reading(file))
    }

    fn has_option(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.name() == name)
    }

    fn format(&self, args: Arguments<'_>) -> Format {
        let stated = self.options.iter().find_map(FileOption::format);
        match stated.unwrap_or_else(|| Format::of(Path::new(&self.path))) {
            Format::Text if args.has('b') => Format::Btx,
            named => named,
        }
    }

    /// Fails on an encoding or an option that means nothing to its format.
    ///
    /// `@t` and `@q` pass, since every format has the names of its fields and keeps their values apart.
    fn check_options(&self, format: Format, args: Arguments<'_>) -> Result<()> {
        for (letter, option) in [('t', "header"), ('c', "separator")] {
            if args.has(letter) && self.has_option(option) {
                return Err(Fault::usage(format!("give either @{letter} or the option {option}")));
            }
        }
        let needs = |letter| if "bz".contains(letter) { Format::Btx } else { Format::Text };
        let needless = match "bzcf".chars().find(|letter| args.has(*letter) && needs(*letter) != format) {
            Some(letter) => format!("@{letter} is for {}", if needs(letter) == Format::Btx { "a btx" } else { "text" }),
            None if self.has_option("encoding")
                && !matches!(format, Format::Text | Format::JsonLines | Format::Json) =>
            {
                "an encoding is for text".into()
            }
            None if self.has_option("separator") && format != Format::Text => "a separator is for text".into(),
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
            _ if self.has_option("separator") => Err(Fault::usage("the separator is given twice").at(separator)),
            other if args.has('c') && other != "," => {
                Err(Fault::usage("@c stands for commas: give either it or a separator").at(separator))
            }
            separator => Ok(separator),
        }
    }

    /// It as the call's options and list of `fields` say.
    fn open_as(&self, fields: &[Item], args: Arguments<'_>, session: &mut Session) -> Result<DataFile> {
        // A file named `.json` is read as whatever it holds.
        let format = Some(self.format(args)).filter(|format| *format != Format::Json);
        self.check_options(format.unwrap_or(Format::Text), args)?;
        let fields = fields.iter().map(|item| field_spec(item, args, session)).collect::<Result<Vec<_>>>()?;
        let file = session.context.file(&self.path).fields(fields);
        let file = if args.has('b') { file.format(self.format(args)) } else { file };
        let file = self.with_options(file.header(args.has('t')).csv(args.has('c')));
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
    let Some(mut rows) = exported(args.single(source)?, args, session)? else { return Ok(Object::NULL) };
    if !fields.is_empty() {
        let mut row = Capture::new(session, &rows);
        let fields = row.fields(args.fields_of(fields)?)?;
        rows = row.attach_rows(rows, |rows| rows.project(fields))?;
    }
    let outcome = rows.export(destination(&file, args, session)?)?;
    note_export(outcome, session);
    Ok(Object::NULL)
}

/// The rows that `source` gives an export, unless there is nothing to do.
pub(super) fn exported(source: &Expr, args: Arguments<'_>, session: &mut Session) -> Result<Option<Rows>> {
    match session.evaluate(source)? {
        // `fetch` gives null for no rows, and there is nothing to add.
        nothing if nothing.is_null() && args.has('a') => Ok(None),
        nothing if nothing.is_null() => {
            let advice = "null has no fields to write: export the cursor itself, which keeps them when it has no rows";
            Err(Fault::usage(advice).at(source))
        }
        object => Rows::of(&object, &session.context).map(Some).map_err(|fault| fault.at(source)),
    }
}

/// Has the script check at its end that the export of a channel was made.
pub(super) fn note_export(outcome: Outcome<()>, session: &mut Session) {
    if let Outcome::Later(_, pending) = outcome {
        session.exports.push((session.running, pending));
    }
}

fn destination(file: &FileName, args: Arguments<'_>, session: &mut Session) -> Result<Destination> {
    let format = file.format(args);
    file.check_options(format, args)?;
    let mut to = Destination::new(&file.path).format(format);
    if args.has('a') {
        to = to.append();
    }
    if format == Format::Text {
        let separator = args.optional(1)?.map(|separator| file.separator(separator, args, session)).transpose()?;
        let separator = separator.or_else(|| args.has('c').then(|| ",".into()));
        to = separator.into_iter().fold(to.header(args.has('t')), Destination::separator);
    } else {
        to = to.ordered_by(args.exprs(1)?)?;
    }
    file.options.iter().try_fold(to, |to, option| option.for_writing(to))
}
