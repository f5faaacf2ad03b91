const mebibyte = 2 ** 20;

/** Far above real use: Kubernetes itself takes no object over 3 MiB. */
export const limits = {
  fileBytes: 256 * mebibyte,
  yamlDocumentBytes: 16 * mebibyte,
  /** Keys, values and signs in one document. Each takes about 500 bytes once it is parsed. */
  yamlTokens: 750_000,
  /** Objects and lists in one JSON file. Each takes about 150 bytes. */
  jsonCollections: 4_000_000,
  auditEntryBytes: 16 * mebibyte,
  depth: 200,
  /** In one document. */
  aliases: 10_000,
  /** How many values the aliases of one document may stand for. */
  aliasedValues: 1_000_000,
};

export function inMebibytes(bytes: number): string {
  return `${bytes / mebibyte} MiB`;
}
