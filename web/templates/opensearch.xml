<?xml version="1.0" encoding="UTF-8"?>
<OpenSearchDescription xmlns="http://a9.com/-/spec/opensearch/1.1/">
  <ShortName>ir-engine</ShortName>
  <Description>Search the documents at {{ request.host }}</Description>
  <InputEncoding>UTF-8</InputEncoding>
  <Image width="16" height="16" type="image/svg+xml">{{ request.url_root }}static/icon.svg</Image>
  <Url type="text/html" template="{{ request.url_root }}?q={searchTerms}"/>
  <Url type="application/x-suggestions+json" template="{{ request.url_root }}opensearch.json?q={searchTerms}"/>
</OpenSearchDescription>
