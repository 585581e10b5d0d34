//! Whose account it is. The stores know each by one name, whose form is a part of their format.

use std::sync::Arc;

/// A key's name cannot start with a space, so none can be taken for one of these.
const PERSON: &str = " person ";
const TEAM: &str = " team ";

/// The name of a person's account. An issuer's URL has no space, so no two people get the same.
pub fn person_account(issuer_url: &str, subject: &str) -> Arc<str> {
    format!("{PERSON}{issuer_url} {subject}").into()
}

/// The name of the account that a team's members use together.
pub fn team_account(team: &str) -> Arc<str> {
    format!("{TEAM}{team}").into()
}

pub(super) fn is_person(account: &str) -> bool {
    account.starts_with(PERSON)
}

pub(super) fn is_team(account: &str) -> bool {
    account.starts_with(TEAM)
}
