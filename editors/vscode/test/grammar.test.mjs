// The grammar, run by the tokenizer that VS Code itself uses.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import test from "node:test";
import oniguruma from "vscode-oniguruma";
import textmate from "vscode-textmate";

const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
await oniguruma.loadWASM(readFileSync(createRequire(import.meta.url).resolve("vscode-oniguruma/release/onig.wasm")));
const registry = new textmate.Registry({
  onigLib: Promise.resolve(oniguruma),
  loadGrammar: async () => JSON.parse(read("../syntaxes/kern.tmLanguage.json")),
});
const grammar = await registry.loadGrammar("source.kern");

function tokenize(text) {
  let state = textmate.INITIAL;
  const tokens = text.split("\n").flatMap((line) => {
    const result = grammar.tokenizeLine(line, state);
    state = result.ruleStack;
    return result.tokens.map((token) => [line.slice(token.startIndex, token.endIndex), token.scopes.at(-1)]);
  });
  return { tokens, depth: state.depth };
}

function expectScopes(text, expected) {
  const { tokens } = tokenize(text);
  for (const [word, scope] of Object.entries(expected)) {
    const scopes = new Set(tokens.filter(([found]) => found === word).map(([, found]) => found));
    assert.deepEqual([...scopes], [`${scope}.kern`], `${word} in ${text}`);
  }
}

test("a kernel", () => {
  expectScopes("#[unchecked]\nkernel soft<T: Float>(y: out T[n]) grid(n) block(SIZE) { coop::sum(thread_idx.x as f32); }", {
    unchecked: "entity.other.attribute-name",
    kernel: "storage.type",
    soft: "entity.name.function",
    Float: "entity.name.type",
    out: "storage.modifier",
    grid: "keyword.other.launch",
    block: "keyword.other.launch",
    SIZE: "variable.other.constant",
    coop: "entity.name.namespace",
    sum: "entity.name.function",
    thread_idx: "variable.language",
    f32: "support.type.primitive",
  });
});

test("a word that is special in one place is a name in others", () => {
  expectScopes("for i in n - 1..=0 step -1 {}", { step: "keyword.control" });
  const names = Object.fromEntries(["step", "block", "out", "grid"].map((word) => [word, "variable.other"]));
  expectScopes("let step = block.sum(out) * step; for i in step..grid { P { a: out } }", names);
});

test("numbers", () => {
  const numbers = ["0", "1_000u32", "0xff", "0b101", "0bf16", "2.5", "1e-3", "0.5f64"];
  expectScopes(`x[0..${numbers.join(", ")}]`, Object.fromEntries(numbers.map((text) => [text, "constant.numeric"])));
});

test("comments and strings", () => {
  expectScopes('/// Doc\n/* a /* b */ c */ print("\\"{:.3}//"); // end', {
    "/// Doc": "comment.line.documentation",
    " c ": "comment.block",
    '\\"': "constant.character.escape",
    "{:.3}": "constant.other.placeholder",
    "//": "string.quoted.double",
    "// end": "comment.line.double-slash",
  });
});

test("every keyword of the lexer is known", () => {
  const lists = read("../../../grammar/src/token.rs").match(/(KEYWORDS|RESERVED_WORDS): &\[&str\] = &\[[^\]]*/g);
  assert.equal(lists.length, 2);
  for (const word of lists.join().match(/(?<=")[a-z]+(?=")/g)) {
    assert.match(tokenize(word).tokens[0][1], /^(keyword|storage|constant|invalid)\./, word);
  }
});

test("whole programs end outside any string or comment", () => {
  const folder = "../../../tests/conformance/programs/";
  for (const name of readdirSync(new URL(folder, import.meta.url))) {
    const { tokens, depth } = tokenize(read(folder + name));
    assert.equal(depth, 1, name);
    assert.ok(!tokens.some(([, scope]) => scope.startsWith("invalid")), name);
  }
});
