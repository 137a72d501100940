//! What the cleaning, narrowing and shaping passes make of small functions.

use super::{on_avr, on_wide};

fn counted_loop(ty: &str, start: &str, step: i32, test: &str) -> String {
    format!(
        "define void @f(ptr %p, i8 %n) {{
        start:
          %limit = zext i8 %n to {ty}
          br label %loop
        loop:
          %i = phi {ty} [{start}, %start], [%next, %loop]
          store volatile {ty} %i, ptr %p
          %next = add {ty} %i, {step}
          %c = icmp {test}
          br i1 %c, label %loop, label %done
        done:
          ret void
        }}"
    )
}

#[test]
fn a_counter_is_as_narrow_as_its_exit_test_allows() {
    for (start, step, test, width) in [
        ("0", 1, "ne i32 %next, 256", "phi i8"),
        ("0", 1, "ne i32 %next, 300", "phi i16"),
        ("0", 3, "ne i32 %next, 255", "phi i8"),
        ("0", 3, "ne i32 %next, 256", "phi i32"),
        ("0", 1, "slt i32 %next, %limit", "phi i8"),
        ("0", 1, "ne i32 %next, %limit", "phi i32"),
        ("200", -1, "ne i32 %next, 0", "phi i8"),
        ("%limit", -1, "sgt i32 %i, 0", "phi i8"),
    ] {
        on_avr(&["narrow"], &counted_loop("i32", start, step, test)).has(&[(1, "phi"), (1, width)]);
    }
}

#[test]
fn a_branch_narrows_a_division_and_makes_it_unsigned() {
    let text = "define i32 @f(i32 %x) {
          %small = icmp ult i32 %x, 1000
          br i1 %small, label %yes, label %no
        yes:
          %q = sdiv i32 %x, 10
          ret i32 %q
        no:
          ret i32 0
        }";
    on_avr(&["narrow"], text).has(&[(1, "udiv i16"), (0, "sdiv")]);
}

#[test]
fn of_two_masks_that_each_make_the_other_needless_one_stays() {
    let text = "define i8 @f(i8 %x) {
          %a = and i8 %x, 63
          %b = lshr i8 %a, 4
          %c = and i8 %b, 3
          ret i8 %c
        }";
    on_avr(&["narrow"], text).has(&[(1, "and ")]);
}

#[test]
fn nothing_is_known_through_a_freeze() {
    let text = "define i1 @f(i8 %x) {
          %a = add nuw i8 %x, 1
          %b = freeze i8 %a
          %c = icmp eq i8 %b, 0
          ret i1 %c
        }";
    on_avr(&["narrow"], text).has(&[(1, "icmp")]);
    on_avr(&["thaw", "narrow"], text).has(&[(1, "icmp"), (0, "freeze"), (0, "nuw")]);
}

#[test]
fn phis_that_are_equal_only_because_of_each_other_are_merged() {
    let twin =
        "%j = phi i32 [0, %start], [%after, %loop]\n%after = add i32 %j, 1\nstore volatile i32 %j, ptr %p\nstore";
    let text = counted_loop("i32", "0", 1, "ne i32 %next, 9").replace("store", twin);
    on_wide(&["simplify"], &text).has(&[(1, "phi"), (1, "add")]);
}

#[test]
fn a_select_of_zero_becomes_a_triangle_but_a_mask_gains_no_branch() {
    let text = |mask: &str| format!("define i16 @f(i16 %x, i1 %c) {{\n{mask}\n%r = xor i16 %x, %k\nret i16 %r\n}}");
    on_avr(&["finish"], &text("%k = select i1 %c, i16 4129, i16 0")).has(&[
        (1, "br i1"),
        (1, "xor"),
        (1, "4129"),
        (1, "br label"),
    ]);
    on_avr(&["optimize", "finish"], &text("%m = sext i1 %c to i16\n%k = and i16 %m, 4129")).has(&[(0, "br ")]);
}

#[test]
fn selects_on_one_condition_share_a_diamond() {
    let text = "define i8 @f(i8 %a, i8 %b) {
          %c = icmp ult i8 %a, %b
          %low = select i1 %c, i8 %a, i8 %b
          %high = select i1 %c, i8 %b, i8 %a
          %r = sub i8 %high, %low
          ret i8 %r
        }";
    on_avr(&["select-branches"], text).has(&[(1, "br i1"), (2, "phi")]);
}

#[test]
fn no_condition_becomes_a_number_on_its_way_to_a_branch() {
    let text = "declare void @g()
        define void @f(i8 %a, i8 %b, ptr %p) {
        start:
          %x = icmp ult i8 %a, 5
          %y = icmp eq i8 %b, 7
          %both = and i1 %x, %y
          br i1 %both, label %more, label %join
        more:
          %v = load i8, ptr %p
          %z = icmp sgt i8 %v, %a
          br label %join
        join:
          %t = phi i1 [%z, %more], [false, %start]
          br i1 %t, label %yes, label %no
        yes:
          call void @g()
          br label %no
        no:
          ret void
        }";
    on_avr(&["optimize", "finish"], text).has(&[(3, "br i1"), (0, "phi"), (0, "and ")]);
}

#[test]
fn a_load_sinks_to_its_use_unless_a_write_lies_between() {
    let text = |between: &str| {
        format!(
            "define i8 @f(ptr %p, ptr %q, i1 %c) {{
              %v = load i8, ptr %p
              {between}
              br i1 %c, label %yes, label %no
            yes:
              ret i8 %v
            no:
              ret i8 0
            }}"
        )
    };
    on_avr(&["sink"], &text("")).counted("sink", "sunk", 1);
    on_avr(&["sink"], &text("store i8 0, ptr %q")).counted("sink", "sunk", 0);
}

#[test]
fn tails_are_merged_but_timed_stores_stay_together() {
    let text = |kind: &str| {
        let arm = |name: &str, first: &str| {
            format!(
                "{name}:\nstore {kind} {first}, ptr %p\n%{name}1 = mul i32 %x, %x\nstore {kind} i32 %{name}1, ptr %q\nret void"
            )
        };
        format!(
            "define void @f(ptr %p, ptr %q, i32 %x, i1 %c) {{\nbr i1 %c, label %a, label %b\n{}\n{}\n}}",
            arm("a", "i8 1"),
            arm("b", "i16 2")
        )
    };
    on_avr(&["merge-tails"], &text("")).has(&[(1, "mul"), (1, "ret")]);
    on_avr(&["merge-tails"], &text("volatile")).has(&[(2, "store volatile i32")]);
}

#[test]
fn a_remainder_is_found_again_in_its_low_bits() {
    let text = "define i8 @f(i32 %x, ptr %p) {
          %q = udiv i32 %x, 10
          store i32 %q, ptr %p
          %m = mul i32 %q, 246
          %s = add i32 %m, %x
          %r = trunc i32 %s to i8
          ret i8 %r
        }";
    on_avr(&["idioms"], text).has(&[(1, "urem i32"), (0, "mul")]);
}

#[test]
fn what_both_arms_start_with_is_done_once_but_no_load_passes_a_store() {
    let text = |first: &str| {
        let arm = |name: &str, first: &str| {
            format!(
                "{name}:\n{first}\n%{name}1 = load i8, ptr %p\n%{name}2 = add i8 %x, 1\n%{name}3 = {name} i8 %{name}1, %{name}2\nret i8 %{name}3"
            )
        };
        format!(
            "define i8 @f(ptr %p, i8 %x, i1 %c) {{\nbr i1 %c, label %sub, label %xor\n{}\n{}\n}}",
            arm("sub", first),
            arm("xor", "")
        )
    };
    on_avr(&["hoist"], &text("")).has(&[(1, "load"), (1, "add")]);
    on_avr(&["hoist"], &text("store i8 0, ptr %p")).has(&[(2, "load"), (1, "add")]);
}

#[test]
fn a_range_check_of_a_byte_needs_one_byte() {
    let text = "define i1 @f(i8 %x) {
          %w = zext i8 %x to i16
          %d = add i16 %w, -48
          %c = icmp ult i16 %d, 10
          ret i1 %c
        }";
    on_avr(&["narrow"], text).has(&[(1, "add i8"), (1, "icmp ult i8"), (0, "i16")]);
}

#[test]
fn an_entry_of_a_constant_table_is_as_narrow_as_its_column() {
    let text = |offset: u32| {
        format!(
            "@t = constant [2 x [2 x i16]] [[2 x i16] [i16 3, i16 -9000], [2 x i16] [i16 200, i16 9000]]
            define i16 @f(i16 %i) {{
              %p = getelementptr inbounds [2 x i16], ptr @t, i16 %i, i16 {offset}
              %v = load i16, ptr %p
              %q = udiv i16 %v, 7
              ret i16 %q
            }}"
        )
    };
    on_avr(&["narrow"], &text(0)).has(&[(1, "udiv i8")]);
    on_avr(&["narrow"], &text(1)).has(&[(1, "udiv i16")]);
}

#[test]
fn a_crowded_block_adds_each_product_as_soon_as_it_has_it() {
    let products: String =
        (0..8).map(|at| format!("%v{at} = load volatile i32, ptr %p\n%m{at} = mul i32 %v{at}, %v{at}\n")).collect();
    let sums: String = (1..8).map(|at| format!("%s{at} = add i32 %s{}, %m{at}\n", at - 1)).collect();
    let text = format!("define i32 @f(ptr %p) {{\n{products}{}ret i32 %s7\n}}", sums.replace("%s0", "%m0"));
    let body = on_avr(&["schedule"], &text).body();
    let order: String = body.lines().filter_map(|line| line.split(" = ").nth(1)?.chars().next()).collect();
    assert_eq!(order, format!("llmma{}", "lma".repeat(6)));
}
