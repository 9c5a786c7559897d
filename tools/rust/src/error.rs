use std::cell::Cell;
use std::fmt;

use crate::sys::{self, Api, Status};

/// The result of all that can fail here.
pub type Result<T> = std::result::Result<T, Error>;

/// Who is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The program, its arguments or their data.
    Invalid = 1,
    /// A library or a device is missing, too old, or has failed.
    Unavailable = 2,
    /// There is too little memory.
    OutOfMemory = 3,
    /// A bug in tensorc.
    Internal = 4,
}

/// A place in a program's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// It counts from 1.
    pub line: usize,
    /// It counts characters, from 1.
    pub column: usize,
    /// In characters.
    pub length: usize,
}

/// A failure. It displays as a message for people, and has the same facts as data.
///
/// ```
/// let error = tensorc::Function::compile("A +\n").unwrap_err();
/// assert_eq!(error.kind(), tensorc::ErrorKind::Invalid);
/// assert_eq!(error.position().map(|place| place.line), Some(1));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    cause: String,
    op: String,
    position: Option<Position>,
}

thread_local! {
    /// The last error that a body returned. The C API carries only its kind and its message.
    static RETURNED: Cell<Option<Error>> = const { Cell::new(None) };
}

impl Error {
    /// A fault of your own, as for a shape that a body does not take.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message.into())
    }

    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, cause: message.clone(), message, op: String::new(), position: None }
    }

    /// Who is at fault.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The message, without the position and the quoted line.
    pub fn reason(&self) -> &str {
        &self.cause
    }

    /// In a built program, the op that refused its arguments.
    pub fn op(&self) -> Option<&str> {
        Some(self.op.as_str()).filter(|op| !op.is_empty())
    }

    /// Where the fault is, if it is in a program's text.
    pub fn position(&self) -> Option<Position> {
        self.position
    }

    /// For a body's error, so that the call which it fails gives all of it.
    pub(crate) fn remember(self) {
        RETURNED.try_with(|returned| returned.set(Some(self))).ok();
    }

    #[cold]
    fn last(api: &Api) -> Self {
        let reported = Self::reported(api);
        let returned = RETURNED.try_with(Cell::take).ok().flatten();
        returned.filter(|error| error.message == reported.message).unwrap_or(reported)
    }

    fn reported(api: &Api) -> Self {
        // SAFETY: The struct and its strings are valid until this thread's next failure.
        unsafe {
            let info = &*(api.last_error_info)();
            let kinds = [ErrorKind::Invalid, ErrorKind::Unavailable, ErrorKind::OutOfMemory];
            Self {
                kind: kinds.into_iter().find(|&kind| kind as Status == info.status).unwrap_or(ErrorKind::Internal),
                message: sys::string(info.message),
                cause: sys::string(info.cause),
                op: sys::string(info.op),
                position: (info.line > 0).then_some(Position {
                    line: info.line,
                    column: info.column,
                    length: info.length,
                }),
            }
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl Api {
    /// Takes the status that this thread has just been given.
    pub(crate) fn check(&self, status: Status) -> Result<()> {
        match status {
            0 => Ok(()),
            _ => Err(Error::last(self)),
        }
    }
}
