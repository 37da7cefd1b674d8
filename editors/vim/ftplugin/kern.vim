if exists('b:did_ftplugin')
  finish
endif
let b:did_ftplugin = 1

setlocal commentstring=//\ %s comments=s1:/*,mb:*,ex:*/,:///,://
setlocal expandtab shiftwidth=4 softtabstop=4 smartindent suffixesadd=.kern
let b:undo_ftplugin = 'setlocal commentstring< comments< expandtab< shiftwidth< softtabstop< smartindent< suffixesadd<'

" Runs the test at or above the cursor.
function! s:RunTest() abort
  let l:start = search('#\[test\]', 'bcnW')
  let l:name = l:start ? matchstr(join(getline(l:start, line('$'))), '\<fn\s\+\zs\h\w*') : ''
  if empty(l:name)
    echoerr 'There is no #[test] at or above the cursor'
    return
  endif
  update
  execute '!kern test' shellescape(expand('%:p'), 1) '--exact --filter' l:name
endfunction
command! -buffer KernTest call s:RunTest()
let b:undo_ftplugin .= ' | delcommand KernTest'
