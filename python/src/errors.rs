//! The library's errors as the exceptions of `kern._errors`.

use kern::Error;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

pyo3::import_exception!(kern._errors, KernError);
pyo3::import_exception!(kern._errors, CompileError);
pyo3::import_exception!(kern._errors, LaunchError);
pyo3::import_exception!(kern._errors, Fault);
pyo3::import_exception!(kern._errors, Unavailable);

/// The library's advice that names a flag of the command line, and the same for Python.
const ADVICE: [(&str, &str); 6] = [
    ("; `-I DIR` adds a folder", "; `include=` adds a folder"),
    (", or pass `--kernel '", ", or give `kern.build` the instance `module['"),
    ("::<...>'`", "::<...>']`"),
    ("or leave out `--strip-hash`", "or leave out `strip_hash=True`"),
    ("together with `--strip-hash`", "together with `strip_hash=True`"),
    ("`; `--cpu` takes", "`; `cpu=` takes"),
];

pub fn in_pythons_terms(text: String) -> String {
    ADVICE.iter().fold(text, |text, (flag, keyword)| text.replace(flag, keyword))
}

pub fn raise(error: Error) -> PyErr {
    let text = in_pythons_terms(error.to_string());
    match error {
        Error::Program(_) | Error::Expression(_) => CompileError::new_err(text),
        Error::Usage(_) => LaunchError::new_err(text),
        Error::Fault(fault) => {
            let place = fault.marks.first().map(|mark| (mark.source.path.clone(), mark.place.line));
            let (file, line) = place.unzip();
            Fault::new_err((text, fault.problem.name(), fault.kernel, file, line))
        }
        Error::Unavailable(_) => Unavailable::new_err(text),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        Error::Internal(_) => KernError::new_err(text),
    }
}

pub fn refuse<T>(message: String) -> PyResult<T> {
    Err(LaunchError::new_err(message))
}

/// What a framework's error says, without the C++ stack and the advice that may follow.
pub fn first_line(py: Python, error: &PyErr) -> String {
    error.value(py).to_string().lines().next().unwrap_or_default().to_owned()
}

/// Blames a parameter for what a framework raised about its argument.
pub fn about(py: Python, name: &str, cause: PyErr) -> PyErr {
    if !cause.is_instance_of::<pyo3::exceptions::PyException>(py) {
        return cause;
    }
    let error = LaunchError::new_err(format!("`{name}` cannot be passed: {}", first_line(py, &cause)));
    error.set_cause(py, Some(cause));
    error
}
