// Reads a JSON list of cases, and writes the Node verifier's verdict on each.
import { readFileSync } from "node:fs";
import { Rejected, readUpdate, verify } from "../../examples/node/verify.mjs";

function verdict({ hex, updates, ...options }) {
  const known = updates.map((text) => readUpdate(Buffer.from(text)));
  try {
    verify(Buffer.from(hex, "hex"), { ...options, updates: known });
    return "ok";
  } catch (error) {
    if (error instanceof Rejected) return error.code;
    throw error;
  }
}

console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(verdict)));
