//! What Kern's back ends share: their trait, launch plans and faults.
