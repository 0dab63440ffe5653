//! Takes typed values, with their lines, out of a TOML table.
//!
//! A value that is refused comes back as a stand-in, so that reading goes on to the next fault.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::draft::At;
use super::duration::{parse_duration, to_millis};
use super::faults::{Faults, Line};
use crate::Diagnostic;

pub(super) type Value<'a> = &'a Spanned<DeValue<'a>>;

pub(super) struct Table<'a> {
    entries: &'a DeTable<'a>,
    /// What messages call it, such as "this step".
    title: &'static str,
    pub line: Line,
    /// Known keys that were misspelled, and so are not also reported as missing.
    misspelled: Vec<&'static str>,
}

impl<'a> Table<'a> {
    pub(super) fn get(&self, key: &str) -> Option<Value<'a>> {
        self.entries.get(key)
    }

    pub(super) fn misspells(&self, key: &str) -> bool {
        self.misspelled.contains(&key)
    }
}

pub(super) struct Reader<'a> {
    pub faults: Faults<'a>,
    newlines: Vec<usize>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(faults: Faults<'a>, text: &str) -> Self {
        Self { faults, newlines: text.match_indices('\n').map(|(offset, _)| offset).collect() }
    }

    pub(super) fn line<T>(&self, of: &Spanned<T>) -> Line {
        Some(1 + self.newlines.partition_point(|&newline| newline < of.span().start))
    }

    /// Opens a table, refusing every key but the `known` ones.
    pub(super) fn table<'t>(
        &mut self,
        entries: &'t DeTable<'t>,
        line: Line,
        title: &'static str,
        known: &[&'static str],
    ) -> Table<'t> {
        let mut misspelled = Vec::new();
        for key in entries.keys() {
            let word: &str = key.get_ref();
            if !known.contains(&word) {
                let cause = format!("unknown key {} in {title}", Diagnostic::quote(word));
                self.faults.add_unknown(self.line(key), cause, word, known);
                misspelled.extend(Diagnostic::nearest(word, known.iter().copied()));
            }
        }
        Table { entries, title, line, misspelled }
    }

    /// Refuses a value for its type.
    pub(super) fn mistyped<T: Default>(&mut self, key: &str, value: Value, example: &str) -> At<T> {
        let cause = format!("`{key}` cannot be this {}", value.get_ref().type_str());
        self.faults.add(self.line(value), cause, format!("write it as {example}"));
        At::default()
    }

    fn text_of(&mut self, key: &str, value: Value, example: &str) -> At<String> {
        match value.get_ref().as_str() {
            Some(text) => At { value: text.to_owned(), line: self.line(value) },
            None => self.mistyped(key, value, example),
        }
    }

    pub(super) fn text(&mut self, table: &Table, key: &str) -> Option<At<String>> {
        Some(self.text_of(key, table.get(key)?, &format!("`{key} = \"...\"`")))
    }

    pub(super) fn required(&mut self, table: &Table, key: &str, meaning: &str) -> At<String> {
        self.text(table, key).unwrap_or_else(|| {
            if !table.misspells(key) {
                let cause = format!("{} has no `{key}`", table.title);
                self.faults.add(table.line, cause, format!("add `{key} = \"...\"`: {meaning}"));
            }
            At::default()
        })
    }

    pub(super) fn doc(&mut self, table: &Table) -> Option<String> {
        Some(self.text(table, "doc")?.value.replace("\r\n", "\n"))
    }

    pub(super) fn list(&mut self, table: &Table, key: &str) -> Option<At<Vec<At<String>>>> {
        let value = table.get(key)?;
        let example = format!("a list of names, `{key} = [\"...\"]`");
        let Some(items) = value.get_ref().as_array() else {
            return Some(self.mistyped(key, value, &example));
        };
        let items = items.iter().map(|item| self.text_of(key, item, &example)).collect();
        Some(At { value: items, line: self.line(value) })
    }

    pub(super) fn flag(&mut self, table: &Table, key: &str) -> At<bool> {
        let Some(value) = table.get(key) else {
            return At { value: false, line: table.line.filter(|_| !table.misspells(key)) };
        };
        match value.get_ref().as_bool() {
            Some(flag) => At { value: flag, line: self.line(value) },
            None => self.mistyped(key, value, &format!("`{key} = true`, without quotes")),
        }
    }

    pub(super) fn millis(&mut self, table: &Table, key: &str) -> Option<At<u64>> {
        let example = format!("text with a unit, such as `{key} = \"10s\"`");
        let At { value, line } = self.text_of(key, table.get(key)?, &example);
        Some(match parse_duration(&value) {
            Ok(duration) => At { value: to_millis(duration), line },
            Err(error) => {
                self.faults.add(line, format!("`{key}` {error}"), error.remedy());
                At::default()
            }
        })
    }

    /// One of a few words. The first choice stands in for a refused one.
    pub(super) fn choice<T: Copy>(
        &mut self,
        table: &Table,
        key: &str,
        choices: &[(&str, T)],
    ) -> Option<T> {
        let At { value, line } = self.text(table, key)?;
        let found = choices.iter().find(|(word, _)| *word == value);
        if found.is_none() {
            let words: Vec<&str> = choices.iter().map(|&(word, _)| word).collect();
            let cause = format!("`{key}` cannot be {}", Diagnostic::quote(&value));
            self.faults.add_unknown(line, cause, &value, &words);
        }
        found.or(choices.first()).map(|&(_, choice)| choice)
    }
}
