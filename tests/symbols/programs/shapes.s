# Symbols in the shapes that assemblers allow. Nothing here runs, so it suits any processor.
	.text
	.macro function name, binding, size
	\binding \name
	.type \name, %function
	.size \name, \size
\name:
	.endm

	function __GI___libc_write, .local, 16
	function __write, .globl, 16
	function write, .weak, 16
	function write64, .weak, 16
	.skip 16
	.skip 16		# Padding that belongs to nobody.

	function outer, .globl, 48
	.skip 8
label_inside:
	.skip 8
	function nested, .local, 16
	.skip 32

	function without_size, .globl, 0
	.skip 32
	function versioned_code, .local, 16
	.symver versioned_code, versioned@V1
	.skip 16
