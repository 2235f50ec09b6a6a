#!/usr/bin/env bash
# Uses the crates as a new project would: by git URL, then as packaged.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=$PWD/target/outside CARGO_PROFILE_DEV_DEBUG=false

# Usage: try_project <novex's source> <the testkit's source> [more manifest]
try_project() {
  rm -rf "$scratch/project"
  cp -r .ci/outside "$scratch/project"
  cp Cargo.lock "$scratch/project"
  { sed "s|@NOVEX@|$1|; s|@TESTKIT@|$2|" .ci/outside/Cargo.toml.in; echo "${3:-}"; } >"$scratch/project/Cargo.toml"
  (cd "$scratch/project" && cargo test --quiet)
}

# A repository of its own, so that uncommitted changes and shallow checkouts are tested too.
repository=$scratch/repository
git init --quiet "$repository"
git ls-files -z | xargs -0 cp --parents --no-dereference --target-directory "$repository"
git -C "$repository" add --all
git -C "$repository" -c user.name=CI -c user.email=ci@localhost commit --quiet --message Snapshot

git_source="git = \"file://$repository\""
try_project "$git_source" "$git_source"

cargo package --quiet --workspace --exclude examples --no-verify --allow-dirty
patches="[patch.crates-io]"
for crate in webhook-core nexiuz fluxis novex webhook-testkit; do
  mkdir "$scratch/$crate"
  tar -xmf "$CARGO_TARGET_DIR"/package/$crate-*.crate -C "$scratch/$crate" --strip-components 1
  ls "$scratch/$crate"/{README.md,LICENSE-MIT,LICENSE-APACHE} >/dev/null
  patches+=$'\n'"$crate = { path = \"$scratch/$crate\" }"
done
try_project 'version = "*"' 'version = "*"' "$patches"

cargo install --quiet --locked --debug --git "file://$repository" --root "$scratch/tools" webhook-testkit --features cli
export NOVEX_WEBHOOK_SECRET=whsec_anything
echo '{"id":"evt_1","type":"installed"}' >"$scratch/body"
"$scratch/tools/bin/webhook-testkit" sign novex --body "$scratch/body" >"$scratch/headers"
"$scratch/tools/bin/webhook-testkit" verify novex --body "$scratch/body" --headers "$scratch/headers"

cargo install --quiet --locked --debug --git "file://$repository" --root "$scratch/tools" webhook-console
status=0
DATABASE_URL=sqlite://$scratch/absent.db "$scratch/tools/bin/webhook-console" status || status=$?
[ $status = 2 ] && [ ! -e "$scratch/absent.db" ]
