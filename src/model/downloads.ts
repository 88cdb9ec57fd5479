export interface ProxySettings {
  http?: string;
  https: string;
  noProxy: readonly string[];
  login?: { username: string; password: string };
}

/** How this site reaches the Internet. It may hold a password. */
export interface Access {
  /** Without one, the environment's is used. */
  proxy?: ProxySettings;
  /** PEM, beside the usual ones. */
  trustedCAs?: readonly string[];
}
