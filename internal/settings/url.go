package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/redis/go-redis/v9"
)

// No error in this file quotes an address: in a malformed one there is no
// telling which part is the password.

var (
	hostName     = regexp.MustCompile(`^[\w.-]{1,254}$`)
	databasePath = regexp.MustCompile(`^\d{0,9}$`)
	runOnOption  = regexp.MustCompile(`=[^&]*=`)
	plainSQLURL  = regexp.MustCompile(`^[\w+]+://([^\s@/?#:]*:[^\s@/?#]*@|[\w.-]+@)?([\w.-]*|\[[\w:]+\])(:\d+)?(/[\w./-]*)?(\?[^\s@#]*)?$`)
)

const selfSignedAdvice = "for a self-signed server, set redis.tls.ca_file to its certificate, and redis.tls.server_name if that has another name; " +
	"or end a rediss:// URL with ?skip_verify=true, which lets anyone on the network pose as the server"

// otherForms are how other clients write an address. They disagree over details,
// such as whose password a Sentinel URL holds, so these get advice and no guess.
var otherForms = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`(?i)^[\w+-]*sentinel[\w+-]*://|[?&,]\s*(master_?name|servicename)=`),
		"this is another client's form for Sentinel: list the Sentinels in redis.addrs as host:port, and set redis.master_name, redis.password and redis.sentinel_password"},
	{regexp.MustCompile(`^[\w.-]+(:\d+)?(,\s*[\w.:-]+)*,\s*\w+=`),
		"this is a StackExchange.Redis string: write host:port,password=...,ssl=True as redis.url: rediss://host:port, and set redis.password"},
	{regexp.MustCompile(`(?i)^[\w+-]*cluster[\w+-]*://`),
		"this is another client's form for Cluster: use redis:// or rediss:// in redis.url, and set redis.cluster: true"},
	{regexp.MustCompile(`(?i)\?(.*&)?(ssl_cert_reqs|ssl_check_hostname|ssl_ca_\w+|rejectunauthorized|verifypeer|insecure\w*)=`),
		"this is another client's option for certificates: " + selfSignedAdvice},
	{regexp.MustCompile(`(?i)\?(.*&)?(password|user(name)?|ssl\w*|tls)=`),
		"credentials and TLS are not options after ?: write rediss://user:password@host:port, and see the redis.tls keys"},
	{regexp.MustCompile(`(?i)^(/|redis[+-](unix|socket):)`), "a socket goes in redis.url, as unix:///run/redis.sock"},
}

func refuseOtherForms(text string) error {
	for _, form := range otherForms {
		if form.pattern.MatchString(text) {
			return errors.New(form.advice)
		}
	}
	return nil
}

var severalServers = regexp.MustCompile(`^(\w+://)?([^/@]*@)?[^/@?]*,[^@]*$`)

// parseURL takes what go-redis would, for one server or a Cluster, or host:port.
func parseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if err := refuseOtherForms(text); err != nil {
		return nil, err
	}
	if !strings.Contains(text, "://") {
		text = "redis://" + text
	}
	u, err := url.Parse(text)
	switch {
	case severalServers.MatchString(text):
		return nil, errors.New("takes one server: list several in redis.addrs, with redis.master_name or redis.cluster")
	case strings.ContainsFunc(text, unicode.IsSpace):
		return nil, errors.New("has white space in it: give the URL alone, with %20 for a space, and in a file check the next line's indentation")
	case err != nil, strings.Contains(text, "#"), strings.Contains(u.RawQuery, "@"), u.Host != "" && strings.Contains(u.Path, "@"):
		return nil, errors.New("not a URL such as redis://user:password@host:6379/0; percent-encode special characters in a password, or use redis.password")
	case len(u.Path)+len(u.RawQuery) > maxText:
		return nil, errors.New("is too long")
	case u.Scheme == "unix":
		if u.Host != "" || u.Path == "" || strings.Contains(u.EscapedPath(), "=") || strings.Contains(u.Path, "@") && strings.Contains(u.Path, ":") {
			return nil, errors.New("a socket's URL has three slashes, and any options after ?, as in unix:///run/redis.sock?db=0")
		}
	case u.Scheme != "redis" && u.Scheme != "rediss":
		return nil, errors.New("must begin with redis://, rediss:// for TLS or unix://, or be host:port")
	case !validHost(u.Hostname()) || strings.Contains(u.Hostname(), ":") && u.Host[0] != '[':
		// go-redis would take a missing host for localhost.
		return nil, errors.New("needs a host name, as in redis://host:6379 or redis://[::1]:6379")
	case u.Port() != "" && !validPort(u.Port()):
		return nil, errors.New("the port must be from 1 to 65535")
	case !databasePath.MatchString(databaseInPath(u)):
		return nil, errors.New("only a database number may follow the host, as in redis://host:6379/0")
	}
	if _, hasPassword := u.User.Password(); !hasPassword && u.User.Username() != "" {
		// redis-cli reads this as a password and go-redis as a user, which would be printed.
		return nil, errors.New("the part before @ needs a colon: write :password@, user:password@ or user:@")
	}
	return u, checkOptions(*u)
}

func databaseInPath(u *url.URL) string {
	if u.Scheme == "unix" {
		return ""
	}
	return strings.Trim(u.Path, "/")
}

// checkOptions tries each option on go-redis, whose own error would quote it. It
// bounds those by which go-redis allocates memory.
func checkOptions(u url.URL) error {
	if _, err := url.ParseQuery(u.RawQuery); err != nil || runOnOption.MatchString(u.RawQuery) {
		return errors.New("the options after ? must be name=value, joined by &")
	}
	accepts := func(query string) bool {
		trial := u
		trial.RawQuery = query
		return forOneServer(trial.String()) || forCluster(trial.String())
	}
	for i, option := range strings.Split(u.RawQuery, "&") {
		query, _ := url.ParseQuery(option)
		for name := range query {
			n, _ := strconv.Atoi(query.Get(name))
			switch {
			case name == "addr":
				if !validAddress(query.Get(name)) {
					return errors.New("the option addr must be host:port")
				}
			case !accepts(url.QueryEscape(name) + "="):
				return fmt.Errorf("option %d after ? is unknown: go-redis has options such as dial_timeout and pool_size", i+1)
			case !accepts(option):
				return fmt.Errorf("the option %s has a bad value", name)
			case n < math.MinInt32:
				return fmt.Errorf("the option %s is out of range", name)
			case n > 64<<20 && strings.HasSuffix(name, "_buffer_size"):
				return fmt.Errorf("the option %s is above 64 MiB, and each connection takes that much memory", name)
			case n > 1e6 && (strings.HasSuffix(name, "pool_size") || strings.HasSuffix(name, "_conns") || strings.HasSuffix(name, "_dials")):
				return fmt.Errorf("the option %s is above a million connections", name)
			}
		}
	}
	return nil
}

func forOneServer(text string) bool {
	_, err := redis.ParseURL(text)
	return err == nil
}

func forCluster(text string) bool {
	_, err := redis.ParseClusterURL(text)
	return err == nil
}

// redisURL keeps the URL without its user and password, which have their own keys.
func redisURL(text string) (string, string, error) {
	u, err := parseURL(text)
	if err != nil {
		return "", "", err
	}
	shown := masked(u)
	u.User = nil
	return u.String(), shown, nil
}

// sqlURL shows the parts of a URL that name the database. Drivers take passwords
// as options too, so all options are masked, and so is all of any other form.
func sqlURL(text string) (secret, string, error) {
	text = strings.TrimSpace(text)
	shown := mask
	if u, err := url.Parse(text); err == nil && plainSQLURL.MatchString(text) {
		if u.RawQuery != "" {
			u.RawQuery = mask
		}
		shown = masked(u)
	}
	return secret{&text}, shown, nil
}

func masked(u *url.URL) string {
	if password, _ := u.User.Password(); password == "" {
		return u.String()
	}
	return strings.Replace(u.Redacted(), ":xxxxx@", ":"+mask+"@", 1)
}

func addresses(text string) ([]string, string, error) {
	addrs, shown, err := list(text)
	for i, addr := range addrs {
		if !validAddress(addr) {
			return nil, "", cmp.Or(refuseOtherForms(text), fmt.Errorf("address %d is not host:port; a URL belongs in redis.url", i+1))
		}
	}
	return addrs, shown, err
}

func validAddress(addr string) bool {
	host, port, err := net.SplitHostPort(addr)
	return err == nil && validHost(host) && validPort(port)
}

func validHost(host string) bool {
	ip, _, _ := strings.Cut(host, "%")
	return hostName.MatchString(host) || net.ParseIP(ip) != nil
}

func validPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}
