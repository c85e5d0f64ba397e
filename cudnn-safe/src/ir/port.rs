//! The names of an operation's operands, and maps by those names.

use std::{
    collections::BTreeSet,
    fmt,
    ops::Index,
    slice,
    sync::{Mutex, PoisonError},
    vec,
};

use crate::error::Result;

/// The name of an operand.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(crate) struct Port(pub(crate) &'static str);

/// The input of most operations.
pub(crate) const X: Port = Port("x");
/// Their output.
pub(crate) const Y: Port = Port("y");
/// The gradient of [`X`].
pub(crate) const DX: Port = Port("dx");
/// The gradient of [`Y`].
pub(crate) const DY: Port = Port("dy");

impl Port {
    /// One of a series such as `y0`, `y1`. Each name is made once, and lasts as long as the process.
    pub(crate) fn numbered(prefix: &str, number: usize) -> Self {
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        let name = format!("{prefix}{number}");
        let name = names.get(&*name).copied().unwrap_or_else(|| name.leak());
        names.insert(name);
        Self(name)
    }
}

impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// A `T` for each operand that is present. A variadic port comes once for each of its operands.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Ports<T>(Vec<(Port, T)>);

impl<T> Ports<T> {
    pub(crate) fn get(&self, port: Port) -> Option<&T> {
        self.all(port).next()
    }

    pub(crate) fn all(&self, port: Port) -> impl Iterator<Item = &T> {
        self.0.iter().filter(move |(name, _)| *name == port).map(|(_, item)| item)
    }

    pub(crate) fn iter(&self) -> slice::Iter<'_, (Port, T)> {
        self.0.iter()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.iter().map(|(_, item)| item)
    }

    pub(crate) fn as_slice(&self) -> &[(Port, T)] {
        &self.0
    }

    /// Adds an operand, unless it is `None`.
    #[must_use]
    pub(crate) fn with(mut self, port: Port, item: impl Into<Option<T>>) -> Self {
        self.0.extend(item.into().map(|item| (port, item)));
        self
    }

    /// Takes an operand out.
    pub(crate) fn remove(&mut self, port: Port) -> Option<T> {
        let index = self.0.iter().position(|(name, _)| *name == port)?;
        Some(self.0.remove(index).1)
    }

    pub(crate) fn map<'a, U>(&'a self, mut convert: impl FnMut(&'a T) -> U) -> Ports<U> {
        self.iter().map(|(port, item)| (*port, convert(item))).collect()
    }

    pub(crate) fn try_map<'a, U>(
        &'a self,
        mut convert: impl FnMut(&'a T) -> Result<U>,
    ) -> Result<Ports<U>> {
        self.iter().map(|(port, item)| Ok((*port, convert(item)?))).collect()
    }
}

impl<T> Default for Ports<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// For a port that the operation's signature requires, which was checked before.
impl<T> Index<Port> for Ports<T> {
    type Output = T;

    fn index(&self, port: Port) -> &T {
        self.get(port).unwrap_or_else(|| panic!("the signature does not require `{port:?}`"))
    }
}

impl<T, const N: usize> From<[(Port, T); N]> for Ports<T> {
    fn from(items: [(Port, T); N]) -> Self {
        Self(items.into())
    }
}

impl<T> FromIterator<(Port, T)> for Ports<T> {
    fn from_iter<I: IntoIterator<Item = (Port, T)>>(items: I) -> Self {
        // There are many kinds of `I`, and `collect` takes far longer to compile for each than this.
        let items = items.into_iter();
        let mut ports = Vec::with_capacity(items.size_hint().0);
        for item in items {
            ports.push(item);
        }
        Self(ports)
    }
}

impl<T> Extend<(Port, T)> for Ports<T> {
    fn extend<I: IntoIterator<Item = (Port, T)>>(&mut self, items: I) {
        self.0.extend(items);
    }
}

impl<T> IntoIterator for Ports<T> {
    type Item = (Port, T);
    type IntoIter = vec::IntoIter<(Port, T)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
