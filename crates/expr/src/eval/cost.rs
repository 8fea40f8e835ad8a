//! What it takes to run a node on rows whose result is not wanted.

/// Whether a kernel is slow, and whether a row can make it fail. Running out of room does not count as failing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cost {
    /// It cannot fail, and takes about as long as picking out the wanted rows would.
    Low,
    /// As quick, but it can fail, as by an overflow.
    Checked,
    /// It cannot fail, but it is slow.
    High,
    /// It is slow, and can fail.
    Fallible,
}

impl Cost {
    pub(crate) fn is_slow(self) -> bool {
        matches!(self, Self::High | Self::Fallible)
    }

    pub(crate) fn can_fail(self) -> bool {
        matches!(self, Self::Checked | Self::Fallible)
    }

    /// The cost of running both.
    pub(crate) fn and(self, other: Self) -> Self {
        match (self.is_slow() || other.is_slow(), self.can_fail() || other.can_fail()) {
            (false, false) => Self::Low,
            (false, true) => Self::Checked,
            (true, false) => Self::High,
            (true, true) => Self::Fallible,
        }
    }
}
