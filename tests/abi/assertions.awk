# Turns each fact into a C assertion whose diagnostics carry the fact's line number.

function assert(condition) {
    print "#line " NR " \"fact\""
    print "void fact_" NR "(void) { _Static_assert(" condition ", \"\"); }"
}

function same(left, right) {
    assert("__builtin_types_compatible_p(" left ", " right ")")
}

BEGIN { FS = "\t" }

$1 == "size" { assert("sizeof(" $2 ") == " $3) }
$1 == "align" { assert("_Alignof(" $2 ") == " $3) }
$1 == "offset" { assert("offsetof(" $2 ") == " $3) }
$1 == "value" { assert("(long long)(" $2 ") == " $3 "LL") }
$1 == "type" { same($2, $3) }
$1 == "function" || $1 == "inline" || $1 == "data" { same("__typeof__(" $2 ")", $3) }

$1 == "field" {
    split($2, part, ", ")
    same("__typeof__(((" part[1] " *)0)->" part[2] ")", $3)
}

$1 == "macro" {
    print "#ifndef " $2
    assert(0)
    print "#endif"
}
