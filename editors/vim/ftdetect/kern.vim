autocmd BufRead,BufNewFile *.kern setfiletype kern
