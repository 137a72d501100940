//! `global-offsets`, `split-gep` and `nary-reassociate` on the shapes that they are for, and on their pitfalls.

use super::{on_avr, on_wide};

/// Checks four elements in four blocks, in the typed-pointer syntax.
fn four_checks() -> String {
    let check = |index: usize| {
        format!(
            "b{index}:
             %v{index} = load i32, i32* getelementptr inbounds ([4 x i32], [4 x i32]* @a, i32 0, i32 {index}), align 4
             %c{index} = icmp eq i32 %v{index}, {index}
             br i1 %c{index}, label %b{}, label %bad{index}
             bad{index}:
             tail call void @abort()
             unreachable\n",
            index + 1
        )
    };
    let checks: String = (0..4).map(check).collect();
    format!(
        "@a = global [4 x i32] zeroinitializer\ndeclare void @abort()\ndefine i32 @f() {{\n{checks}b4:\nret i32 0\n}}"
    )
}

#[test]
fn a_lone_offset_stays_in_its_symbol() {
    let text = "@foo = global [6 x i16] zeroinitializer
        define i16 @f() {
          %p = getelementptr inbounds [6 x i16], [6 x i16]* @foo, i32 0, i32 4
          %v = load i16, i16* %p
          ret i16 %v
        }";
    for on in [on_avr, on_wide] {
        on(&["global-offsets"], text)
            .counted("global-offsets", "bases", 0)
            .has(&[(1, "getelementptr"), (1, "load i16, ptr getelementptr")]);
    }
}

#[test]
fn several_offsets_across_blocks_share_one_base() {
    for on in [on_avr, on_wide] {
        on(&["global-offsets"], &four_checks())
            .counted("global-offsets", "rebased", 4)
            .has(&[(1, "ptr @a"), (1, "freeze ptr @a")]);
    }
}

#[test]
fn a_base_is_not_kept_across_calls_for_little() {
    let text = "@a = global [4 x i8] zeroinitializer
        declare void @g()
        define void @f() {
          store i8 1, ptr @a
          call void @g()
          store i8 2, ptr getelementptr (i8, ptr @a, i32 1)
          call void @g()
          store i8 3, ptr getelementptr (i8, ptr @a, i32 2)
          ret void
        }";
    on_avr(&["global-offsets"], text).counted("global-offsets", "bases", 0);
    on_wide(&["global-offsets"], text).counted("global-offsets", "bases", 0);
}

#[test]
fn an_offset_beyond_the_variable_is_not_folded() {
    let text = "@a = global [4 x i8] zeroinitializer
        define ptr @f(i64 %i) {
          %p = getelementptr i8, ptr @a, i64 %i
          %q = getelementptr i8, ptr %p, i64 3000000000
          ret ptr %q
        }";
    on_wide(&["global-offsets"], text).counted("global-offsets", "folded", 0);
    on_wide(&["global-offsets"], &text.replace("3000000000", "3")).counted("global-offsets", "folded", 1);
}

#[test]
fn variables_that_are_used_together_share_a_base() {
    let text = "@a = internal global i32 0\n@b = internal global i16 0\n@c = internal global i32 0, section \".mine\"
        define void @f() {
          store volatile i32 1, ptr @a
          store volatile i16 2, ptr @b
          store volatile i8 3, ptr @c
          ret void
        }";
    let done = on_avr(&["module", "global-offsets"], text);
    done.counted("global-offsets", "grouped", 2).has(&[(1, "freeze ptr @a"), (0, "@b"), (1, "i16 4"), (1, "ptr @c")]);
}

#[test]
fn a_row_is_shared_across_blocks_and_constants_become_displacements() {
    let text = "define i32 @f(ptr %a, i64 %i, i64 %j, i1 %c) {
          %j1 = add i64 %j, 1
          %p = getelementptr inbounds [32 x {i32, i32}], ptr %a, i64 %i, i64 %j1, i32 1
          %v = load i32, ptr %p
          br i1 %c, label %more, label %done
        more:
          %i1 = add i64 %i, 1
          %j2 = sub i64 %j, 2
          %q = getelementptr inbounds [32 x {i32, i32}], ptr %a, i64 %i1, i64 %j2, i32 0
          store i32 %v, ptr %q
          br label %done
        done:
          ret i32 %v
        }";
    on_wide(&["split-gep"], text).has(&[(4, "getelementptr"), (0, "add "), (0, "sub "), (1, "i64 12"), (1, "i64 240")]);
}

#[test]
fn a_constant_leaves_an_extension_only_if_nothing_wraps() {
    let text = |sum: &str, extension: &str| {
        format!(
            "define i8 @f(ptr %a, i32 %i) {{
              %s = {sum} i32 %i, 5
              %e = {extension} i32 %s to i64
              %p = getelementptr i8, ptr %a, i64 %e
              %v = load i8, ptr %p
              ret i8 %v
            }}"
        )
    };
    let allowed = [
        ("add nsw", "sext"),
        ("add nuw", "zext"),
        ("sub nuw", "zext"),
        ("or disjoint", "sext"),
        ("add nsw", "zext nneg"),
    ];
    let refused = [("add", "sext"), ("add nuw", "sext"), ("add nsw", "zext"), ("or", "zext")];
    for (cases, count) in [(&allowed[..], 1), (&refused[..], 0)] {
        for (sum, extension) in cases {
            on_wide(&["split-gep"], &text(sum, extension)).counted("split-gep", "split", count);
        }
    }
}

#[test]
fn an_index_of_one_plus_two_is_three() {
    let text = "define ptr @f(ptr %a) {
          %i = add i64 1, 2
          %p = getelementptr i32, ptr %a, i64 %i
          ret ptr %p
        }";
    on_wide(&["split-gep"], text).is("b:\n%c = getelementptr i8, ptr %a, i64 12\nret ptr %c");
}

#[test]
fn the_invariant_step_comes_first_and_is_hoisted() {
    let text = "define void @f(ptr %a, i64 %column, i64 %n) {
        start:
          br label %loop
        loop:
          %i = phi i64 [0, %start], [%next, %loop]
          %p = getelementptr [100 x i8], ptr %a, i64 %i, i64 %column
          store i8 0, ptr %p
          %next = add i64 %i, 1
          %c = icmp ne i64 %next, %n
          br i1 %c, label %loop, label %done
        done:
          ret void
        }";
    let body = on_wide(&["split-gep", "licm"], text).counted("split-gep", "reordered", 1).body();
    assert!(body.find("getelementptr") < body.find("phi"), "{body}");
}

fn two_elements(ty: &str, sum: &str, extension: &str, operands: &str) -> String {
    format!(
        "define void @f(ptr %a, {ty} %i, {ty} %j) {{
          %wide = {extension} {ty} %i to i64
          %x = getelementptr inbounds i32, ptr %a, i64 %wide
          store i32 0, ptr %x
          %sum = {sum} {ty} {operands}
          %index = {extension} {ty} %sum to i64
          %y = getelementptr inbounds i32, ptr %a, i64 %index
          store i32 1, ptr %y
          ret void
        }}"
    )
}

#[test]
fn an_element_is_reached_from_an_earlier_one_in_either_order() {
    for operands in ["%i, %j", "%j, %i"] {
        for (ty, sum, extension) in [("i32", "add nsw", "sext"), ("i32", "add nuw", "zext"), ("i128", "add", "trunc")] {
            let text = two_elements(ty, sum, extension, operands);
            on_wide(&["nary-reassociate"], &text)
                .counted("nary-reassociate", "addresses", 1)
                .has(&[(0, "add "), (0, "inbounds")]);
        }
        // On AVR these indices are wider than a pointer, so their sum may wrap.
        on_avr(&["nary-reassociate"], &two_elements("i32", "add", "sext", operands)).has(&[(0, "add ")]);
    }
}

#[test]
fn an_extended_sum_that_may_wrap_stays_whole() {
    for (sum, extension) in [("add", "sext"), ("add nuw", "sext"), ("add nsw", "zext")] {
        on_wide(&["nary-reassociate"], &two_elements("i32", sum, extension, "%i, %j")).counted(
            "nary-reassociate",
            "addresses",
            0,
        );
    }
}

#[test]
fn a_sum_starts_from_one_that_dominates_it_and_both_lose_their_flags() {
    for op in ["add", "mul"] {
        let text = format!(
            "define i32 @f(i32 %a, i32 %b, i32 %c, i1 %t, ptr %p) {{
              %above = {op} nsw i32 %c, %a
              store i32 %above, ptr %p
              br i1 %t, label %side, label %end
            side:
              %beside = {op} nuw i32 %a, %c
              ret i32 %beside
            end:
              %inner = {op} nsw i32 %a, %b
              %outer = {op} nsw i32 %inner, %c
              ret i32 %outer
            }}"
        );
        on_wide(&["nary-reassociate"], &text).has(&[(3, op), (0, "nsw"), (1, "nuw"), (1, &format!("{op} i32 %g, %b"))]);
    }
}
