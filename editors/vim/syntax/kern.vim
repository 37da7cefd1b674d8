if exists('b:current_syntax')
  finish
endif

syntax keyword kernControl break continue else for if in loop return while
syntax keyword kernKeyword as const host let mut pub shared struct type use
syntax keyword kernKeyword fn kernel nextgroup=kernFunction skipwhite
syntax keyword kernReserved enum impl match test trait unsafe
syntax keyword kernBoolean true false
syntax keyword kernType bool i8 i16 i32 i64 u8 u16 u32 u64 f8e4m3 f8e5m2 f16 bf16 f32 f64 str vec2 vec3 vec4
syntax keyword kernType Float Signed Unsigned Int Num Scalar Float8
syntax keyword kernBuiltin thread_idx block_idx block_dim grid_dim
syntax match kernFunction /\h\w*/ contained

" These words are special in one position each, and names elsewhere.
syntax match kernKeyword /\v(:\s*)@8<=<out\ze\s+(as>)@![[:alpha:]_[(]/
syntax match kernKeyword /\v(\)\s*|^\s*)@80<=<(threads|grid|block|requires)\ze\(/
syntax match kernControl /\v(\.\.[^{;]*[[:alnum:]_)\]]\s)@200<=step>/

syntax match kernNumber /\v<(0x[0-9a-fA-F_]+|\d[0-9_]*(\.\d[0-9_]*)?([eE][+-]?\d+)?)\w*/
syntax match kernAttribute /#\[\h\w*/
syntax match kernEscape /\\\(u{\x\+}\|x\x\x\|.\)\|{{\|}}\|{\(:\.\d\+\)\=}/ contained
syntax region kernString start=/"/ end=/"/ contains=kernEscape
syntax match kernComment #//.*# contains=@Spell
syntax match kernDoc #////\@!.*# contains=@Spell
syntax region kernBlockComment start=#/\*# end=#\*/# contains=kernBlockComment,@Spell

highlight default link kernControl Statement
highlight default link kernKeyword Keyword
highlight default link kernReserved Error
highlight default link kernBoolean Boolean
highlight default link kernType Type
highlight default link kernBuiltin Identifier
highlight default link kernFunction Function
highlight default link kernNumber Number
highlight default link kernAttribute PreProc
highlight default link kernEscape SpecialChar
highlight default link kernString String
highlight default link kernComment Comment
highlight default link kernDoc SpecialComment
highlight default link kernBlockComment Comment

let b:current_syntax = 'kern'
