//! Typed indices, so that one into a list of streams cannot be used on a list of threads.

use std::{
    borrow::Borrow,
    fmt,
    hash::Hash,
    marker::PhantomData,
    num::NonZeroU32,
    ops::{Deref, DerefMut, Index, IndexMut},
};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// A position in one kind of list. In files it is a plain number.
pub trait Id: Copy + Ord + Hash + 'static {
    const FIRST: Self;

    fn new(index: usize) -> Self;

    fn index(self) -> usize;

    /// The first `count` ids.
    fn range(count: usize) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        (0..count).map(Self::new)
    }
}

/// Any `u32` but 2³¹, so that an optional id takes no more room than an id. A trace has millions of those. The
/// top bit is kept flipped. Numbers near `u32::MAX` must stay possible, for the steps back of a packed trace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "u32", into = "u32")]
pub struct Number(NonZeroU32);

const TOP_BIT: u32 = 1 << 31;

impl Number {
    #[inline]
    pub const fn new(number: u32) -> Self {
        match NonZeroU32::new(number ^ TOP_BIT) {
            Some(flipped) => Self(flipped),
            None => Self(NonZeroU32::MAX),
        }
    }
}

impl From<u32> for Number {
    fn from(number: u32) -> Self {
        Self::new(number)
    }
}

impl From<Number> for u32 {
    #[inline]
    fn from(number: Number) -> Self {
        number.0.get() ^ TOP_BIT
    }
}

/// Declares types of [`Id`].
macro_rules! ids {
    ($($(#[$doc:meta])* $visibility:vis struct $name:ident;)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $visibility struct $name($crate::base::ids::Number);

        impl $crate::base::ids::Id for $name {
            const FIRST: Self = Self($crate::base::ids::Number::new(0));

            #[inline]
            fn new(index: usize) -> Self {
                Self($crate::base::ids::Number::new(index as u32))
            }

            #[inline]
            fn index(self) -> usize {
                u32::from(self.0) as usize
            }
        }

        impl Default for $name {
            fn default() -> Self {
                $crate::base::ids::Id::FIRST
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&u32::from(self.0), f)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }
    )+};
}
pub(crate) use ids;

/// A list that only ids of type `I` can index.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct IdVec<I, T> {
    items: Vec<T>,
    #[serde(skip)]
    id: PhantomData<I>,
}

impl<I: Id, T> IdVec<I, T> {
    pub fn new() -> Self {
        Vec::new().into()
    }

    pub fn filled(value: T, length: usize) -> Self
    where
        T: Clone,
    {
        vec![value; length].into()
    }

    pub fn push(&mut self, item: T) -> I {
        let id = self.next_id();
        self.items.push(item);
        id
    }

    pub fn retain(&mut self, is_kept: impl FnMut(&T) -> bool) {
        self.items.retain(is_kept);
    }

    /// The id that the next item will get.
    pub fn next_id(&self) -> I {
        I::new(self.items.len())
    }

    pub fn get(&self, id: I) -> Option<&T> {
        self.items.get(id.index())
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + Clone + use<I, T> {
        I::range(self.items.len())
    }

    pub fn with_ids(&self) -> impl DoubleEndedIterator<Item = (I, &T)> + ExactSizeIterator + Clone {
        self.ids().zip(&self.items)
    }
}

impl<I, T> Default for IdVec<I, T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<I, T: fmt::Debug> fmt::Debug for IdVec<I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items.fmt(f)
    }
}

impl<I, T> From<Vec<T>> for IdVec<I, T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, id: PhantomData }
    }
}

impl<I, T> FromIterator<T> for IdVec<I, T> {
    fn from_iter<Items: IntoIterator<Item = T>>(items: Items) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<I, T> Extend<T> for IdVec<I, T> {
    fn extend<Items: IntoIterator<Item = T>>(&mut self, items: Items) {
        self.items.extend(items);
    }
}

impl<I, T> Deref for IdVec<I, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<I, T> DerefMut for IdVec<I, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items
    }
}

impl<I: Id, T> Index<I> for IdVec<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.items[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for IdVec<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.items[id.index()]
    }
}

impl<I, T> IntoIterator for IdVec<I, T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a, I, T> IntoIterator for &'a IdVec<I, T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}

impl<'a, I, T> IntoIterator for &'a mut IdVec<I, T> {
    type Item = &'a mut T;
    type IntoIter = std::slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter_mut()
    }
}

/// Gives each distinct value an id.
#[derive(Debug)]
pub struct Interner<I, T>(FxHashMap<T, I>);

impl<I, T> Default for Interner<I, T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<I: Id, T: Hash + Eq> Interner<I, T> {
    pub fn id<Q>(&mut self, value: &Q) -> I
    where
        T: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = T> + ?Sized,
    {
        if let Some(&id) = self.0.get(value) {
            return id;
        }
        let id = I::new(self.0.len());
        self.0.insert(value.to_owned(), id);
        id
    }

    /// The values so far.
    pub fn list<Q: ?Sized>(&self) -> IdVec<I, &Q>
    where
        T: Borrow<Q>,
    {
        let mut pairs: Vec<_> = self.0.iter().collect();
        pairs.sort_unstable_by_key(|(_, id)| **id);
        pairs.into_iter().map(|(value, _)| value.borrow()).collect()
    }

    pub fn into_list(self) -> IdVec<I, T> {
        let mut pairs: Vec<_> = self.0.into_iter().collect();
        pairs.sort_unstable_by_key(|(_, id)| *id);
        pairs.into_iter().map(|(value, _)| value).collect()
    }
}
