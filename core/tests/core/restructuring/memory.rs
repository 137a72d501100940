use super::*;

fn straight(body: &str) -> String {
    format!(
        "@watched = global i8 0
         @port = global i16 0, align 2
         @pair = constant [2 x i16] [i16 4660, i16 22136]
         declare void @outside()
         declare void @llvm.memcpy.p0.p0.i16(ptr, ptr, i16, i1)
         declare void @llvm.memset.p0.i16(ptr, i8, i16, i1)
         define i16 @main(i16 %x) {{
           %slot = alloca [4 x i8]
           %other = alloca [4 x i8]
           %middle = getelementptr i8, ptr %slot, i16 1
           {body}
           ret i16 %result
         }}"
    )
}

#[test]
fn overlapping_accesses_and_copies_of_slots_become_values() {
    let body = "call void @llvm.memset.p0.i16(ptr %other, i8 7, i16 4, i1 false)
                store i16 %x, ptr %other
                call void @llvm.memcpy.p0.p0.i16(ptr %slot, ptr %other, i16 4, i1 false)
                %result = load i16, ptr %middle";
    let outcome = transform(Level::O0, &["promote-slots"], &straight(body));
    assert_eq!([outcome.count("load"), outcome.count("store"), outcome.count("call")], [0; 3]);
}

#[test]
fn a_slot_with_a_volatile_access_stays() {
    let outcome = transform(
        Level::O0,
        &["promote-slots"],
        &straight("store volatile i16 %x, ptr %slot \n %result = load i16, ptr %slot"),
    );
    assert_eq!([outcome.count("load"), outcome.count("store volatile")], [1, 1]);
}

#[test]
fn a_load_from_a_copy_of_a_constant_is_folded() {
    let body =
        "call void @llvm.memcpy.p0.p0.i16(ptr %slot, ptr @pair, i16 4, i1 false) \n %result = load i16, ptr %middle";
    assert_eq!(transform(Level::O2, &["forward-loads"], &straight(body)).count("ret i16 30738"), 1);
}

#[test]
fn nothing_is_forwarded_or_dropped_across_a_barrier() {
    let accesses = |barrier: &str| {
        let body = format!(
            "store i8 1, ptr @watched \n {barrier} \n %byte = load i8, ptr @watched
             store i8 2, ptr @watched \n %result = zext i8 %byte to i16"
        );
        transform(Level::O2, &["forward-loads", "dead-stores"], &straight(&body)).count("ptr @watched")
    };
    assert_eq!(accesses("store i16 %x, ptr @port"), 1);
    for barrier in [
        "call void @outside()",
        "store volatile i16 %x, ptr @port",
        "fence seq_cst",
        "%old = atomicrmw add ptr @port, i16 1 monotonic",
    ] {
        assert_eq!(accesses(barrier), 3, "{barrier}");
    }
}

#[test]
fn volatile_accesses_are_neither_merged_nor_narrowed() {
    let body = "store volatile i16 1, ptr @port \n store volatile i16 1, ptr @port
                %unused = load volatile i16, ptr @port \n %result = load volatile i16, ptr @port";
    for level in [Level::O0, Level::O2, Level::Os] {
        let text = straight(body).replace("@port = global", "@port = internal global");
        assert_eq!(transform(level, &[MODULE, FUNCTIONS], &text).count("volatile i16"), 4);
    }
}

#[test]
fn the_least_element_so_far_is_not_loaded_again() {
    let loads = |between: &str| {
        let text = format!(
            "@keys = global [6 x i16] [i16 9, i16 4, i16 7, i16 2, i16 8, i16 3]
             define i16 @main(i16 %x) {{
             entry:
               br label %loop
             loop:
               %i = phi i16 [1, %entry], [%next, %loop]
               %best = phi i16 [0, %entry], [%better, %loop]
               %old = getelementptr inbounds i16, ptr @keys, i16 %best
               %least = load i16, ptr %old
               %new = getelementptr inbounds i16, ptr @keys, i16 %i
               %key = load i16, ptr %new
               {between}
               %less = icmp ult i16 %key, %least
               %better = select i1 %less, i16 %i, i16 %best
               %next = add i16 %i, 1
               %done = icmp eq i16 %next, 6
               br i1 %done, label %exit, label %loop
             exit:
               ret i16 %better
             }}"
        );
        transform(Level::O2, &["merge-loads"], &text).statistics.get("merge-loads", "loads")
    };
    assert_eq!([loads(""), loads("store i16 %x, ptr @keys")], [1, 0]);
}
