import { ConfigError } from '../../events/config/config.ts';

export interface ListenAddress {
  address: string;
  port: number;
}

export interface Addresses extends ListenAddress {
  /** As the API server reaches this process, without a slash at the end. */
  url: string;
  /** The name or address in `url`, which the certificate must cover. */
  host: string;
}

const withoutBrackets = (host: string): string => host.replace(/^\[|\]$/g, '');

export function listenAddressOf(flag: string, text: string): ListenAddress {
  const [, given = '', digits = ''] = /^(\[[\da-f:]+\]|[\w.-]*):(\d{1,5})$/i.exec(text) ?? [];
  const port = Number(digits);
  if (port < 1 || port > 65_535)
    throw new ConfigError(
      `Cannot use ${flag} ${text}: expected HOST:PORT, such as 127.0.0.1:8443.`,
    );
  return { address: withoutBrackets(given) || '0.0.0.0', port };
}

export function addressesOf({ listen, url }: { listen: string; url?: string }): Addresses {
  const { address, port } = listenAddressOf('--listen', listen);
  if (!url && ['0.0.0.0', '::'].includes(address))
    throw new ConfigError(
      `With --listen ${listen}, say with --url how the API server reaches this machine.`,
    );

  const text = url ?? `https://${listen}`;
  const parsed = URL.canParse(text) ? new URL(text) : undefined;
  if (parsed?.protocol !== 'https:' || parsed.href !== `${parsed.origin}/`)
    throw new ConfigError(`Cannot use --url ${text}: expected https://HOST:PORT, with no path.`);
  return { address, port, url: parsed.origin, host: withoutBrackets(parsed.hostname) };
}
