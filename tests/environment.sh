# Sourced from the repository's root: makes .venv if it is missing or out of date, and enters it.
[ -x .venv/bin/pip ] || python3 -m venv .venv
if ! cmp -s tests/requirements.txt .venv/requirements.txt; then
    .venv/bin/pip install --quiet --disable-pip-version-check -r tests/requirements.txt
    cp tests/requirements.txt .venv/requirements.txt
fi
export VIRTUAL_ENV="$PWD/.venv" PATH="$PWD/.venv/bin:$PATH"
