//! What a name in an expression stands for.

use cursorx::prelude::*;

use crate::setups::Setup;

fn pairs() -> Table {
    Table::from_rows(&Setup::plain().job, ["g", "v"], [[2, 10], [1, 20], [2, 30]]).unwrap()
}

#[test]
fn each_rand_is_drawn_by_itself() {
    let drawn = pairs().cursor().derive(["rand():a", "rand():b"]).unwrap().derive(["rand():c"]).unwrap();
    assert_eq!(drawn.select("a != b && b != c && a != c").unwrap().count().unwrap(), 3);
}

#[test]
fn a_local_name_hides_a_field_made_beside_it() {
    let made = pairs().project(["v + 1:x", "(x = 5, x * 2):y"]).unwrap();
    assert_eq!(made.to_string(), "x\ty\n11\t10\n21\t10\n31\t10");
}

#[test]
fn a_bare_field_among_aggregates_is_refused_with_the_mend() {
    let message = pairs().groups(["g"], ["v / sum(v)"]).unwrap_err().to_string();
    assert!(message.contains("first(v)"), "{message}");
    assert_eq!(pairs().groups(["g"], ["g * sum(v):y"]).unwrap().to_string(), "g\ty\n1\t20\n2\t80");
}

#[test]
fn a_fields_name_in_quotes_is_not_taken_as_a_constant_key() {
    for outcome in [pairs().sortx([r#""v""#]), pairs().groups([r#""v""#], ["count(1)"])] {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains("quotes"), "{message}");
    }
}
