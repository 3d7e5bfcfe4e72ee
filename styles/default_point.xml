<!-- The QML template for an asset class without a style. The engine adds a rule for each fault value. -->
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Asset" filter="status IS NOT 'rejected' AND presence IS NOT 'missing'" scalemaxdenom="5000"/>
      <rule symbol="1" label="No longer found" filter="presence = 'missing' AND status IS NOT 'rejected'" scalemaxdenom="5000"/>
      <rule symbol="2" label="To review" filter="status = 'review'" scalemaxdenom="5000"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="square"/><prop k="size" v="2"/><prop k="color" v="#ffffff"/><prop k="outline_color" v="#222222"/><prop k="outline_width" v="0.35"/></layer></symbol>
      <symbol name="1" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="cross2"/><prop k="size" v="2"/><prop k="color" v="#cc3311"/><prop k="outline_color" v="#cc3311"/><prop k="outline_width" v="0.6"/></layer></symbol>
      <symbol name="2" type="marker"><layer class="SimpleMarker" pass="0"><prop k="name" v="circle"/><prop k="size" v="3.8"/><prop k="color" v="238,51,119,40"/><prop k="outline_color" v="#ee3377"/><prop k="outline_width" v="0.35"/></layer></symbol>
      <symbol name="fault" type="marker"><layer class="SimpleMarker" pass="2"><prop k="name" v="triangle"/><prop k="size" v="3.4"/><prop k="color" v="#cc3311"/><prop k="outline_color" v="#ffffff"/><prop k="outline_width" v="0.3"/></layer></symbol>
    </symbols>
  </renderer-v2>
</qgis>
