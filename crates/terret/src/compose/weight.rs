//! Weighs a document without building it, as a few aliases can make a small file a huge value.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor};

/// The most bytes that a document may come to, and what each value counts for besides its text.
const HEAVIEST: usize = 16 << 20;
const VALUE: usize = 64;

/// Whether the document is too large to build. Its other faults are left for the parser to find.
pub(super) fn is_too_heavy<'de>(document: impl Deserializer<'de>) -> bool {
    let weight = Cell::new(0);
    Scales(&weight).deserialize(document).is_err() && weight.get() > HEAVIEST
}

#[derive(Clone, Copy)]
struct Scales<'a>(&'a Cell<usize>);

impl Scales<'_> {
    fn add<E: Error>(self, bytes: usize) -> Result<(), E> {
        self.0.update(|weight| weight + bytes);
        if self.0.get() > HEAVIEST { Err(E::custom("too heavy")) } else { Ok(()) }
    }
}

impl<'de> DeserializeSeed<'de> for Scales<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        self.add(VALUE).and_then(|()| value.deserialize_any(self))
    }
}

macro_rules! weightless {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Scales<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    weightless!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.add(text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        tagged.variant_seed(self)?.1.newtype_variant_seed(self)
    }
}
