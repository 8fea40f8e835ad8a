//! How a value is spelled in a folder called `name=value`, as Hive began and Spark, DuckDB and pyarrow do.

use std::fmt::Write;

use cursorx_core::Value;

pub(crate) const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// What Spark escapes, beside control characters. Letters outside ASCII must stay: it reads each `%XX` as a character.
const ESCAPED: &str = "\"#%'*/:=?\\{[]^";

/// What follows the `=` in the name of the folder for `value`.
pub fn partition_value(value: &Value) -> String {
    if value.is_null() {
        return NULL_PARTITION.into();
    }
    let text = value.to_string();
    // DuckDB takes both for null, unless a letter is escaped.
    let looks_null = text == NULL_PARTITION || text.eq_ignore_ascii_case("null");
    let mut spelled = String::new();
    for (at, letter) in text.char_indices() {
        if letter.is_ascii_control() || ESCAPED.contains(letter) || looks_null && at == 0 {
            _ = write!(spelled, "%{:02X}", u32::from(letter));
        } else {
            spelled.push(letter);
        }
    }
    spelled
}
