//! Converts between the types that the program works with and their frozen, stored forms.

use std::collections::BTreeMap;

use compact_str::CompactString;
use holdgate_holdout::Score;
use holdgate_pricing::Usd;

use crate::CallId;

/// `Self` is how a `T` is stored. It may borrow from the `T`, or from the bytes that it was read
/// from.
pub(super) trait Stored<'a, T>: Sized {
    fn store(value: &'a T) -> Self;

    /// Returns `None` for a value that this release cannot make sense of.
    fn load(self) -> Option<T>;
}

/// Declares a stored struct, and converts it field by field to and from the type after `for`. The
/// fields after `without` are not stored, and load as their defaults.
macro_rules! stored_struct {
    ($name:ident $(<$life:lifetime>)? for $domain:path { $($field:ident: $kind:ty),* $(,)? }
        $(without $($later:ident),+)?) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[serde(bound(deserialize = "'de: 'a"))] #[doc = concat!("It borrows text for `", stringify!($life), "`.")])?
        struct $name $(<$life>)? { $($field: $kind),* }

        impl<'a> Stored<'a, $domain> for $name $(<$life>)? {
            fn store(value: &'a $domain) -> Self {
                Self { $($field: Stored::store(&value.$field)),* }
            }

            fn load(self) -> Option<$domain> {
                use $domain as Domain;
                Some(Domain { $($field: self.$field.load()?,)* $($($later: Default::default(),)+)? })
            }
        }
    };
}

/// Like `stored_struct!`, for an enum. A variant has no data, one unnamed value, or named fields.
macro_rules! stored_enum {
    ($name:ident $(<$life:lifetime>)? for $domain:path {
        $($variant:ident $(($value:ident: $value_kind:ty))? $({ $($field:ident: $kind:ty),* })?),* $(,)?
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[serde(bound(deserialize = "'de: 'a"))] #[doc = concat!("It borrows text for `", stringify!($life), "`.")])?
        enum $name $(<$life>)? { $($variant $(($value_kind))? $({ $($field: $kind),* })?),* }

        impl<'a> Stored<'a, $domain> for $name $(<$life>)? {
            fn store(value: &'a $domain) -> Self {
                use $domain as Domain;
                match value {
                    $(Domain::$variant $(($value))? $({ $($field),* })? => Self::$variant
                        $((Stored::store($value)))? $({ $($field: Stored::store($field)),* })?),*
                }
            }

            fn load(self) -> Option<$domain> {
                use $domain as Domain;
                Some(match self {
                    $(Self::$variant $(($value))? $({ $($field),* })? => Domain::$variant
                        $(($value.load()?))? $({ $($field: $field.load()?),* })?),*
                })
            }
        }
    };
}

pub(super) use {stored_enum, stored_struct};

/// Implements [`Stored`] from one conversion in each direction.
macro_rules! stored_as {
    ($($domain:ty => $stored:ty, $store:expr, $load:expr;)*) => {$(
        impl<'a> Stored<'a, $domain> for $stored {
            fn store(value: &'a $domain) -> Self {
                ($store)(value)
            }

            fn load(self) -> Option<$domain> {
                Some(($load)(self))
            }
        }
    )*};
    ($($same:ty),*) => { stored_as! { $($same => $same, Clone::clone, std::convert::identity;)* } };
}

stored_as!(bool, u8, u16, u32, u64, u128, i64, f64, [i64; 6], [u64; 2], (i64, i64));
stored_as! {
    CompactString => &'a str, CompactString::as_str, CompactString::new;
    Usd => u128, |amount: &Usd| amount.units(), Usd::from_units;
    Score => u32, |score: &Score| score.millionths() as u32, Score::from_millionths;
    CallId => [u8; 12], |id: &CallId| id.0, CallId;
}

impl<'a, T, S: Stored<'a, T>> Stored<'a, Option<T>> for Option<S> {
    fn store(value: &'a Option<T>) -> Self {
        value.as_ref().map(S::store)
    }

    fn load(self) -> Option<Option<T>> {
        self.map_or(Some(None), |stored| stored.load().map(Some))
    }
}

impl<'a, T, S: Stored<'a, T>> Stored<'a, BTreeMap<u8, T>> for BTreeMap<u8, S> {
    fn store(values: &'a BTreeMap<u8, T>) -> Self {
        values.iter().map(|(key, value)| (*key, S::store(value))).collect()
    }

    fn load(self) -> Option<BTreeMap<u8, T>> {
        self.into_iter().map(|(key, stored)| Some((key, stored.load()?))).collect()
    }
}
