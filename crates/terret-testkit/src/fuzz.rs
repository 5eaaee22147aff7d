use std::ops::{Deref, DerefMut};

use fastrand::Rng;
use serde_json::{Value, json};

/// Text that parsers and the code behind them tend to trip over.
#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "", " ", "\n", "\r\n", "\t", "\0", "\u{feff}", "é", "日本", "🦀", "İ", "\"", "'", "\\", "{", "}", "[", "]", "(", ")",
    "*", "?", ",", ":", ": ", "- ", "#", "/", "..", "~", "%", "-1", "0", "1e999", "99999999999999999999", "null",
];

/// Seeded damage to valid input. It dereferences to its source of randomness.
pub struct Fuzz(Rng, u64);

impl Fuzz {
    /// One for each case: `usual` of them, or `TERRET_FUZZ_TIMES` times as many. Each is seeded with its number, which
    /// is printed if it panics.
    pub fn cases(usual: u64) -> impl Iterator<Item = Self> {
        let times = std::env::var("TERRET_FUZZ_TIMES").map_or(1, |times| times.parse().unwrap());
        (0..usual * times).map(|number| Self(Rng::with_seed(number), number))
    }

    /// One of these.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }

    /// Up to `most` of these pieces, joined.
    pub fn join(&mut self, pieces: &[&str], most: usize) -> String {
        (0..self.usize(1..=most)).map(|_| self.pick(pieces)).collect()
    }

    /// The text with a few runs cut, repeated, or replaced by one of `words` or by something awkward.
    pub fn text(&mut self, text: &str, words: &[&str]) -> String {
        let mut chars: Vec<char> = text.chars().collect();
        for _ in 0..self.usize(1..4) {
            let start = self.usize(..=chars.len());
            let reach = self.pick(&[0, 1, 4, 40]);
            let run = start..chars.len().min(start + reach);
            let new: Vec<char> = match self.u8(..5) {
                0 => Vec::new(),
                1 => chars[run.clone()].repeat(self.pick(&[2, 2, 300])),
                2 | 3 if !words.is_empty() => self.pick(words).chars().collect(),
                _ => self.pick(AWKWARD).chars().collect(),
            };
            chars.splice(run, new);
        }
        chars.into_iter().collect()
    }

    /// Removes, repeats or replaces one value somewhere inside.
    pub fn json(&mut self, value: &mut Value) {
        match value {
            Value::Object(fields) if !fields.is_empty() && self.u8(..8) > 0 => {
                let key = self.choice(fields.keys()).unwrap().clone();
                if self.u8(..6) == 0 { drop(fields.remove(&key)) } else { self.json(&mut fields[&key]) }
            }
            Value::Array(items) if !items.is_empty() && self.u8(..8) > 0 => {
                let at = self.usize(..items.len());
                if self.u8(..6) == 0 { items.push(items[at].clone()) } else { self.json(&mut items[at]) }
            }
            Value::String(text) if self.bool() => *text = self.text(text, &[]),
            _ => {
                let numbers = json!([0, 1, -1, 0.5, 1e308, u32::MAX, i64::MAX, i64::MIN, u64::MAX]);
                let others = json!([null, true, "", [], {}, [value], {"": value}]);
                let choices = if self.bool() { numbers } else { others };
                *value = self.pick(choices.as_array().unwrap());
            }
        }
    }
}

impl Deref for Fuzz {
    type Target = Rng;

    fn deref(&self) -> &Rng {
        &self.0
    }
}

impl DerefMut for Fuzz {
    fn deref_mut(&mut self) -> &mut Rng {
        &mut self.0
    }
}

impl Drop for Fuzz {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in case {}", self.1);
        }
    }
}
